"""The `openai` backend."""

import os
from urllib.parse import urlsplit

from backends.direct.adapter import DirectAdapter
from backends.direct.model import Model
from backends.types import BackendAdapterConfig, BackendError

_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")


def create(config: BackendAdapterConfig) -> DirectAdapter:
    def connect(key: str, base_url: str) -> Model:
        from backends.direct.openai.chat_completions import ChatCompletionsApi
        from backends.direct.openai.responses import ResponsesApi
        from backends.direct.openai.server import OpenAIServer

        env = os.environ if config.env is None else config.env
        api = choose_api(env.get("OPENAI_API", ""), base_url)
        server = OpenAIServer(key, base_url)
        return ResponsesApi(server) if api == "responses" else ChatCompletionsApi(server)

    return DirectAdapter("openai", connect, config)


def choose_api(setting: str, base_url: str) -> str:
    """OpenAI's current models take tools only through Responses, which many other servers lack."""
    if named := setting.strip().lower():
        if named not in ("responses", "chat"):
            raise BackendError("OPENAI_API must be responses or chat.")
        return named
    url = urlsplit(base_url)
    host = f".{url.hostname}"
    is_openai = not base_url or host.endswith(".api.openai.com")
    # Azure's older paths, such as /openai/deployments/NAME, serve only chat completions.
    is_azure = host.endswith(_AZURE_DOMAINS) and url.path.rstrip("/") == "/openai/v1"
    return "responses" if is_openai or is_azure else "chat"
