"""DeepInfra."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider

from ._shared.chat import LevelledCatalog, SamplingOptions, chat_host
from ._shared.chat_reasoning import REASONING_ENABLED
from .families.claude.facts import CLAUDE
from .families.claude.patches import CLAUDE_PATCHES

if TYPE_CHECKING:
    from .catalog.ids import DeepinfraId


__all__ = ["DeepInfra", "DeepInfraOptions"]


class DeepInfraOptions(SamplingOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


DeepInfra: Provider["DeepinfraId", DeepInfraOptions] = chat_host(
    "deepinfra",
    base_url="https://api.deepinfra.com/v1/openai",
    env=["DEEPINFRA_API_KEY"],
    options=DeepInfraOptions,
    catalog=LevelledCatalog("deepinfra"),
    corrections=CLAUDE,
    patches=[REASONING_ENABLED, *CLAUDE_PATCHES],
)
