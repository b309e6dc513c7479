"""The `openai` backend."""

from backends.api.adapter import DirectAdapter
from backends.api.model import Model
from backends.types import BackendAdapterConfig


def create(config: BackendAdapterConfig) -> DirectAdapter:
    def connect(key: str, base_url: str) -> Model:
        from backends.api.chat_completions import ChatCompletions

        return ChatCompletions(key, base_url)

    return DirectAdapter("openai", connect, config)
