"""A local Ollama server. For one at another address, use `Ollama.configure(base_url=...)`."""

from llmcore.provider import Provider
from llmcore_providers._hosts import LOCAL_SERVER
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

Ollama: Provider[str] = Provider.define(
    "ollama",
    protocols=[OPENAI_CHAT],
    base_url="http://localhost:11434/v1",
    env=["OLLAMA_API_KEY"],
    key_required=False,
    corrections=LOCAL_SERVER,
)
