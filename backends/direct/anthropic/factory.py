"""The `anthropic` backend."""

from backends.direct.adapter import DirectAdapter
from backends.direct.model import Model
from backends.types import BackendAdapterConfig


def create(config: BackendAdapterConfig) -> DirectAdapter:
    def connect(key: str, base_url: str) -> Model:
        from backends.direct.anthropic.messages import MessagesApi

        return MessagesApi(key, base_url, config.context_tokens)

    return DirectAdapter(
        "anthropic", connect, config, cheap_model="claude-haiku-5-5", strong_model="claude-opus-5-6"
    )
