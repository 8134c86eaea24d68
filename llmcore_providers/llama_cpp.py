"""llama.cpp's `llama-server`, at its default address."""

from typing import Any

from llmcore.provider import Provider

from ._shared.chat import LOCAL_SERVER, ChatOptions, chat_host
from ._shared.llama_cpp import LLAMA_CPP_CHAT, LLAMA_CPP_PATCHES

__all__ = ["LlamaCpp", "LlamaCppOptions"]


class LlamaCppOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    cache_prompt: bool
    chat_template_kwargs: dict[str, Any]
    grammar: str
    min_p: float
    repeat_penalty: float


LlamaCpp: Provider[str, LlamaCppOptions] = chat_host(
    "llama.cpp",
    protocols=[LLAMA_CPP_CHAT],
    base_url="http://127.0.0.1:8080/v1",
    key_required=False,
    options=LlamaCppOptions,
    corrections=LOCAL_SERVER,
    patches=LLAMA_CPP_PATCHES,
)
