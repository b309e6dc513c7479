"""Creates the `anthropic` backend, without importing its SDK until it is used."""

from backends.direct.adapter import DirectAdapter
from backends.direct.model import ModelApi
from backends.direct.variables import VendorVariables
from backends.types import BackendAdapterConfig


def create(config: BackendAdapterConfig) -> DirectAdapter:
    def connect(variables: VendorVariables) -> ModelApi:
        from backends.direct.anthropic.messages import MessagesApi

        return MessagesApi(variables.key, variables.base_url, config.context_tokens)

    return DirectAdapter(
        "anthropic", connect, config, cheap_model="claude-haiku-5-5", strong_model="claude-opus-5-6"
    )
