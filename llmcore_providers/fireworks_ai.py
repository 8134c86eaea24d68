"""Fireworks AI."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider

from ._shared.chat import LevelledCatalog, SamplingOptions, chat_host
from ._shared.variables import Address, headers_from, under

if TYPE_CHECKING:
    from .catalog.ids import FireworksAiId


__all__ = ["FireworksAI", "FireworksAIOptions"]


class FireworksAIOptions(SamplingOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


FireworksAI: Provider["FireworksAiId", FireworksAIOptions] = chat_host(
    "fireworks-ai",
    base_url=Address("https://api.fireworks.ai/inference/v1").unless("FIREWORKS_BASE_URL", under("/v1")),
    default_headers=headers_from("FIREWORKS_CUSTOM_HEADERS"),
    env=["FIREWORKS_API_KEY"],
    options=FireworksAIOptions,
    catalog=LevelledCatalog("fireworks-ai"),
)
