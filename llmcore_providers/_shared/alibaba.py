"""What Alibaba's two regions have in common."""

from typing import Any, TypedDict

from llmcore import Reasoning
from llmcore.provider import Context, Correction
from llmcore_providers.families.facts import SWITCH, facts, reasons


class AlibabaOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    enable_search: bool
    parallel_tool_calls: bool
    repetition_penalty: float
    search_options: dict[str, Any]
    vl_high_resolution_images: bool


def thinking_fields(reasoning: Reasoning, context: Context) -> dict[str, Any]:
    """The switch and the budget. A model that always thinks has no switch."""
    thinks = reasoning.effort != "none"
    return {
        "enable_thinking": None if "thinking" in context.family else thinks,
        "thinking_budget": (thinks and reasoning.budget_tokens) or None,
    }


CORRECTIONS = (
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
