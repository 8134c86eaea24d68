"""Together AI."""

from typing import TYPE_CHECKING

from llmcore.provider import Correction, Provider

from ._shared.chat import LevelledCatalog, SamplingOptions, chat_host
from ._shared.chat_reasoning import REASONING_ENABLED
from ._shared.variables import Address, headers_from, under

if TYPE_CHECKING:
    from .catalog.ids import TogetheraiId


__all__ = ["TogetherAI", "TogetherAIOptions"]


class TogetherAIOptions(SamplingOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


TogetherAI: Provider["TogetheraiId", TogetherAIOptions] = chat_host(
    "togetherai",
    base_url=Address("https://api.together.xyz/v1").unless("TOGETHER_BASE_URL", under("/v1")),
    default_headers=headers_from("TOGETHER_CUSTOM_HEADERS"),
    env=["TOGETHER_API_KEY"],
    options=TogetherAIOptions,
    catalog=LevelledCatalog("togetherai"),
    corrections=[Correction("deepseek-v[4-9]", {"forced_tools": False})],
    patches=[REASONING_ENABLED],
)
