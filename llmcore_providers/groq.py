"""Groq."""

from typing import TYPE_CHECKING, Any, Literal

from llmcore.provider import Context, Correction, Draft, Provider, Slot, When

from ._shared.chat import ChatOptions, chat_host
from ._shared.variables import Address, headers_from, under
from .families.facts import LEVELS, SWITCH, facts, reasons
from .protocols.openai_chat import OPENAI_CHAT, ChatBody

if TYPE_CHECKING:
    from .catalog.ids import GroqId


__all__ = ["Groq", "GroqOptions"]


class GroqOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    compound_custom: dict[str, Any]
    include_reasoning: bool
    reasoning_format: Literal["parsed", "raw", "hidden"]
    search_settings: dict[str, Any]
    service_tier: Literal["auto", "on_demand", "flex", "performance"]


_EFFORT_DEFAULT = OPENAI_CHAT.patch(
    "target.groq.effort-default",
    reason="On Groq, a Qwen model whose thinking is only on or off calls the on position default.",
    when=When.id_includes("qwen")
    & When("thinking has no levels", lambda c: c.capabilities.reasoning_efforts == SWITCH),
    apply=lambda draft, _: draft.rewrite(
        "reasoning_effort", using=lambda effort: "none" if effort == "none" else "default"
    ),
)


def _ask_for_parsed(draft: Draft[ChatBody], context: Context) -> Draft[ChatBody]:
    overlay = context.request.http.body if context.request.http else {}
    if draft.get("include_reasoning") is not None or "include_reasoning" in overlay:  # Groq refuses the two together.
        return draft
    return draft.default(Slot.EXTENSIONS, {"reasoning_format": "parsed"})


_PARSED_REASONING = OPENAI_CHAT.patch(
    "target.groq.parsed-reasoning",
    reason="These models leave their reasoning in the text, in think tags, unless Groq is asked to parse it.",
    when=When.id_includes("qwen3", "qwq", "deepseek-r1", "minimax")
    & When("thinking is on", lambda c: not (c.request.reasoning and c.request.reasoning.effort == "none")),
    apply=_ask_for_parsed,
)

Groq: Provider["GroqId", GroqOptions] = chat_host(
    "groq",
    base_url=Address("https://api.groq.com/openai/v1").unless("GROQ_BASE_URL", under("/openai/v1")),
    default_headers=headers_from("GROQ_CUSTOM_HEADERS"),
    env=["GROQ_API_KEY"],
    options=GroqOptions,
    corrections=[
        Correction("", {"price_factors": {"flex": 1}}),
        facts("", top_k=False, checks_message_fields=True),
        reasons(r"qwen3\.[89]", "none", *LEVELS),
        Correction("", {"structured_output_with_tools": False}),
    ],
    patches=[_EFFORT_DEFAULT, _PARSED_REASONING],
)
