"""Fireworks AI."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider
from llmcore_providers._hosts import LevelledCatalog, SamplingOptions
from llmcore_providers.families.open_models import OPEN_MODELS
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import FireworksAiId


FireworksAI: Provider["FireworksAiId", SamplingOptions] = Provider.define(
    "fireworks-ai",
    protocols=[OPENAI_CHAT],
    base_url="https://api.fireworks.ai/inference/v1",
    env=["FIREWORKS_API_KEY"],
    options=SamplingOptions,
    catalog=LevelledCatalog("fireworks-ai"),
    corrections=OPEN_MODELS,
)
