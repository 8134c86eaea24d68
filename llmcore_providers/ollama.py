"""An Ollama server: on this computer, at `OLLAMA_HOST`, or at `Ollama.configure(base_url=...)`."""

from typing import TypedDict
from urllib.parse import urlsplit

from llmcore.provider import Correction, Provider

from ._shared.chat import LOCAL_SERVER, chat_host
from ._shared.ollama import KEEP_THE_WHOLE_PROMPT, OLLAMA_CHAT
from ._shared.variables import Address, joined

__all__ = ["Ollama", "OllamaOptions"]


class OllamaOptions(TypedDict, total=False):
    """What `provider=` takes. `num_ctx` is the context window in tokens; Ollama loads the model again to change it."""

    num_ctx: int


def _url_of(host: str) -> str:
    """`OLLAMA_HOST` may lack the scheme, the name or the port. The port is Ollama's only if no scheme implies one."""
    bare = "://" not in host
    url = urlsplit(f"http://{host}" if bare else host)
    netloc = url.netloc if url.hostname else f"127.0.0.1{url.netloc}"
    if url.port is None and bare:
        netloc += ":11434"
    return joined(url._replace(netloc=netloc).geturl(), "/v1")


Ollama: Provider[str, OllamaOptions] = chat_host(
    "ollama",
    protocols=[OLLAMA_CHAT],
    base_url=Address("http://localhost:11434/v1").unless("OLLAMA_HOST", _url_of),
    env=["OLLAMA_API_KEY"],
    key_required=False,
    options=OllamaOptions,
    corrections=(*LOCAL_SERVER, Correction("", {"forced_tools": False})),  # It ignores `tool_choice`.
    patches=[KEEP_THE_WHOLE_PROMPT],
)
