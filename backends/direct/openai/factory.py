"""Creates the `openai` backend, without importing its SDK until it is used."""

from urllib.parse import urlsplit

from backends.direct.adapter import DirectAdapter
from backends.direct.model import ModelApi
from backends.direct.variables import VendorVariables
from backends.types import BackendAdapterConfig, BackendError

_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")


def create(config: BackendAdapterConfig) -> DirectAdapter:
    return DirectAdapter("openai", _connect, config)


def _connect(variables: VendorVariables) -> ModelApi:
    from backends.direct.openai.chat_completions import ChatCompletionsApi
    from backends.direct.openai.responses import ResponsesApi
    from backends.direct.openai.server import OpenAIServer

    api_name = choose_api(variables.get("API"), variables.base_url)
    server = OpenAIServer(variables.key, variables.base_url)
    return ResponsesApi(server) if api_name == "responses" else ChatCompletionsApi(server)


def choose_api(setting: str, base_url: str) -> str:
    """Returns "responses" or "chat": the one that OPENAI_API names, or else the server's usual one.

    OpenAI's current models take tools only through Responses, which many other servers lack.
    """
    named = setting.strip().lower()
    if named in ("responses", "chat"):
        return named
    if named:
        raise BackendError("OPENAI_API must be responses or chat.")
    url = urlsplit(base_url)
    dotted_host = f".{url.hostname}"  # so that a domain matches both itself and its subdomains
    is_openai = not base_url or dotted_host.endswith(".api.openai.com")
    # Azure's older paths, such as /openai/deployments/NAME, serve only chat completions.
    is_azure = dotted_host.endswith(_AZURE_DOMAINS) and url.path.rstrip("/") == "/openai/v1"
    return "responses" if is_openai or is_azure else "chat"
