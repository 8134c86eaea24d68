"""Moonshot AI, the maker of Kimi."""

from typing import TYPE_CHECKING, TypedDict

from llmcore.provider import Correction, Provider

from ._shared.chat import chat_host
from ._shared.chat_reasoning import THINKING_TYPE
from .families.facts import facts

if TYPE_CHECKING:
    from .catalog.ids import MoonshotaiId


__all__ = ["MoonshotAI", "MoonshotAIOptions"]


class MoonshotAIOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    safety_identifier: str


_SINCE_K2_5 = r"kimi-k(2\.[5-9]|[3-9])"

MoonshotAI: Provider["MoonshotaiId", MoonshotAIOptions] = chat_host(
    "moonshotai",
    base_url="https://api.moonshot.ai/v1",
    env=["MOONSHOT_API_KEY"],
    options=MoonshotAIOptions,
    corrections=[
        Correction("", {"forced_tools": False, "caching": "implicit"}),
        Correction("", {"json_mode": True}, "openai-chat"),
        facts("", top_k=False, max_temperature=1, video_parts=True),
        Correction(_SINCE_K2_5, {"structured_output": True}),
        facts(_SINCE_K2_5, interleaved_field="reasoning_content"),
        facts(_SINCE_K2_5, temperature=False, top_p=False, frequency_penalty=False, presence_penalty=False),
    ],
    patches=[THINKING_TYPE],
)
