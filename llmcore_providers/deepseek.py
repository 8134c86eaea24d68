"""DeepSeek."""

from typing import TYPE_CHECKING, TypedDict

from llmcore.provider import Correction, Provider

from ._shared.chat import chat_host
from ._shared.chat_reasoning import NO_THINKING_WITH_FORCED_TOOL, THINKING_TYPE
from .families.facts import facts
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import DeepseekId


__all__ = ["DeepSeek", "DeepSeekOptions"]


class DeepSeekOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    logprobs: bool
    top_logprobs: int


DeepSeek: Provider["DeepseekId", DeepSeekOptions] = chat_host(
    "deepseek",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url="https://api.deepseek.com",
    env=["DEEPSEEK_API_KEY"],
    options=DeepSeekOptions,
    corrections=[
        facts("", top_k=False),
        Correction("", {"caching": "implicit"}),
        Correction("", {"structured_output": False, "json_mode": True}, "openai-chat"),
        Correction("deepseek-reasoner", {"forced_tools": False}),
    ],
    patches=[THINKING_TYPE, NO_THINKING_WITH_FORCED_TOOL],
)
