"""DeepInfra."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider
from llmcore_providers._hosts import LevelledCatalog, SamplingOptions
from llmcore_providers.families.claude import CLAUDE
from llmcore_providers.families.open_models import OPEN_MODELS
from llmcore_providers.patches.chat_hosts import REASONING_ENABLED
from llmcore_providers.patches.claude import CLAUDE_PATCHES
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import DeepinfraId


DeepInfra: Provider["DeepinfraId", SamplingOptions] = Provider.define(
    "deepinfra",
    protocols=[OPENAI_CHAT],
    base_url="https://api.deepinfra.com/v1/openai",
    env=["DEEPINFRA_API_KEY"],
    options=SamplingOptions,
    catalog=LevelledCatalog("deepinfra"),
    corrections=[*OPEN_MODELS, *CLAUDE],
    patches=[REASONING_ENABLED, *CLAUDE_PATCHES],
)
