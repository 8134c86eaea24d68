"""Together AI."""

from typing import TYPE_CHECKING

from llmcore.provider import Correction, Provider
from llmcore_providers._hosts import LevelledCatalog, SamplingOptions
from llmcore_providers.families.open_models import OPEN_MODELS
from llmcore_providers.patches.chat_hosts import REASONING_ENABLED
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import TogetheraiId


TogetherAI: Provider["TogetheraiId", SamplingOptions] = Provider.define(
    "togetherai",
    protocols=[OPENAI_CHAT],
    base_url="https://api.together.xyz/v1",
    env=["TOGETHER_API_KEY"],
    options=SamplingOptions,
    catalog=LevelledCatalog("togetherai"),
    corrections=[*OPEN_MODELS, Correction("deepseek-v[4-9]", {"forced_tools": False})],
    patches=[REASONING_ENABLED],
)
