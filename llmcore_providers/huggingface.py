"""Hugging Face's Inference Providers. A suffix on the id, as in `openai/gpt-oss-120b:groq`, picks who serves it."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider

from ._shared.chat import ChatOptions, chat_host

if TYPE_CHECKING:
    from .catalog.ids import HuggingfaceId


__all__ = ["HuggingFace", "HuggingFaceOptions"]


class HuggingFaceOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


HuggingFace: Provider["HuggingfaceId", HuggingFaceOptions] = chat_host(
    "huggingface",
    base_url="https://router.huggingface.co/v1",
    env=["HF_TOKEN"],
    options=HuggingFaceOptions,
)
