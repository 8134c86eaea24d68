"""Groq."""

from typing import TYPE_CHECKING, Any, Literal

from llmcore.provider import Correction, Provider, When
from llmcore_providers._hosts import ChatOptions
from llmcore_providers.catalog import Catalog
from llmcore_providers.families.open_models import LEVELS, OPEN_MODELS, SWITCH, reasons
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import GroqId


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

Groq: Provider["GroqId", GroqOptions] = Provider.define(
    "groq",
    protocols=[OPENAI_CHAT],
    base_url="https://api.groq.com/openai/v1",
    env=["GROQ_API_KEY"],
    options=GroqOptions,
    catalog=Catalog("groq"),
    corrections=[
        *OPEN_MODELS,
        reasons(r"qwen3\.[89]", "none", *LEVELS),
        Correction("", {"structured_output_with_tools": False}),
    ],
    patches=[_EFFORT_DEFAULT],
)
