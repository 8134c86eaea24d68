"""A local Ollama server. For one at another address, use `Ollama.configure(base_url=...)`."""

from llmcore.provider import Provider

from ._shared.chat import LOCAL_SERVER
from .protocols.openai_chat import OPENAI_CHAT

__all__ = ["Ollama"]

Ollama: Provider[str] = Provider.define(
    "ollama",
    protocols=[OPENAI_CHAT],
    base_url="http://localhost:11434/v1",
    env=["OLLAMA_API_KEY"],
    key_required=False,
    corrections=LOCAL_SERVER,
)
