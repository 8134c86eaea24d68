"""What Alibaba's two regions have in common."""

from typing import Any, TypedDict

from llmcore import Reasoning
from llmcore.provider import Context, Correction, Provider, When
from llmcore_providers.families.facts import SWITCH, facts, reasons
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT
from llmcore_providers.protocols.openai_responses import OPENAI_RESPONSES

from .chat import chat_host
from .chat_reasoning import NO_THINKING_WITH_FORCED_TOOL, reasoning_control
from .variables import Address


class AlibabaOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    enable_search: bool
    parallel_tool_calls: bool
    repetition_penalty: float
    search_options: dict[str, Any]
    vl_high_resolution_images: bool


def _thinking_fields(reasoning: Reasoning, context: Context) -> dict[str, Any]:
    """The switch and the budget. A model that always thinks has no switch."""
    thinks = reasoning.effort != "none"
    return {
        "enable_thinking": None if "thinking" in context.family else thinks,
        "thinking_budget": (thinks and reasoning.budget_tokens) or None,
    }


_CORRECTIONS = (
    reasons("^qwen-(plus|turbo|flash)(?!-character)", *SWITCH),
    # Alibaba has no levels, even for models that have them elsewhere.
    reasons(r"deepseek-v[4-9]|glm-5\.2", *SWITCH),
    reasons(r"kimi-k[3-9]|glm-(5\.[3-9]|[6-9])"),
    # It thinks only if it is asked to.
    Correction("^qwen3-max(?!.*thinking)", {"reasoning_efforts": SWITCH}),
    Correction("thinking|qwq|qvq|deepseek-r1", {"forced_tools": False}),
    Correction(r"^qwen(3(\.\d+)?)?-(coder-|vl-)?(max|plus|flash)", {"caching": "markers"}, "openai-chat"),
    facts("", video_parts=True),
)


def region(id: str, *, url: str, options: type, reason: str, unasked: When | None = None) -> Provider:
    """One region's provider. `reason` and `unasked` are those of its `reasoning_control`."""
    thinking = reasoning_control(f"target.{id}.enable-thinking", reason=reason, spell=_thinking_fields, unasked=unasked)
    return chat_host(
        id,
        protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
        base_url=Address(url).unless("DASHSCOPE_COMPATIBLE_BASE_URL"),
        env=["DASHSCOPE_API_KEY"],
        options=options,
        corrections=_CORRECTIONS,
        patches=[thinking, NO_THINKING_WITH_FORCED_TOOL],
    )
