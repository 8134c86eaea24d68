"""Z.ai, the maker of GLM."""

from typing import TYPE_CHECKING, Any, TypedDict

from llmcore import Reasoning
from llmcore.provider import Context, Correction, Provider, Slot, When

from ._shared.chat import chat_host
from ._shared.chat_reasoning import level, reasoning_control
from ._shared.variables import Address
from ._toolkit.drafts import STREAMING
from .families.facts import facts
from .protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from .catalog.ids import ZaiId


__all__ = ["ZAI", "ZAIOptions"]


class ZAIOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    do_sample: bool
    thinking: dict[str, Any]
    tool_stream: bool
    user_id: str


def _thinking(reasoning: Reasoning, context: Context) -> dict[str, Any]:
    thinking = {"type": "disabled"} if reasoning.effort == "none" else {"type": "enabled", "clear_thinking": False}
    return {"thinking": thinking, "reasoning_effort": level(reasoning, context)}


_PATCHES = (
    reasoning_control(
        "target.zai.enable-thinking",
        reason="Z.ai turns thinking on and off with thinking.type, and forgets earlier reasoning unless told not to.",
        spell=_thinking,
        unasked=When.capable("reasoning"),
    ),
    OPENAI_CHAT.patch(
        "target.zai.tool-stream",
        reason="Z.ai holds a call's arguments back until they are whole, unless tool_stream is on.",
        when=STREAMING & When.id_matches(r"^glm-(4\.[67]|[5-9](\.\d+)?)$"),
        apply=lambda draft, _: draft.default(Slot.EXTENSIONS, {"tool_stream": True}) if draft.get("tools") else draft,
    ),
)

ZAI: Provider["ZaiId", ZAIOptions] = chat_host(
    "zai",
    base_url=Address("https://api.z.ai/api/paas/v4").unless("ZAI_BASE_URL"),
    env=["ZHIPU_API_KEY", "ZAI_API_KEY"],
    options=ZAIOptions,
    corrections=[
        Correction("", {"caching": "implicit"}),
        facts("", top_k=False, max_temperature=1, video_parts=True),
        # It takes no schema, and no tool_choice but "auto".
        Correction("", {"structured_output": False, "json_mode": True, "forced_tools": False}),
    ],
    patches=_PATCHES,
)
