"""Moonshot AI, the maker of Kimi."""

from typing import TYPE_CHECKING, TypedDict

from llmcore.provider import Correction, Provider
from llmcore_providers.catalog import Catalog
from llmcore_providers.families.open_models import OPEN_MODELS
from llmcore_providers.patches.chat_hosts import THINKING_TYPE
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import MoonshotaiId


class MoonshotAIOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    safety_identifier: str


_FIXED_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty")

MoonshotAI: Provider["MoonshotaiId", MoonshotAIOptions] = Provider.define(
    "moonshotai",
    protocols=[OPENAI_CHAT],
    base_url="https://api.moonshot.ai/v1",
    env=["MOONSHOT_API_KEY"],
    options=MoonshotAIOptions,
    catalog=Catalog("moonshotai"),
    corrections=[
        *OPEN_MODELS,
        Correction("", {"forced_tools": False, "caching": "implicit"}),
        Correction("", {"native": {"max_temperature": 1, "video_parts": True}}),
        Correction(
            r"kimi-k(2\.[5-9]|[3-9])",
            {
                "structured_output": True,
                "native": {"rejects": _FIXED_SAMPLING, "interleaved_field": "reasoning_content"},
            },
        ),
    ],
    patches=[THINKING_TYPE],
)
