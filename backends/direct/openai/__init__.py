"""The `openai` backend, for OpenAI and any compatible server."""
