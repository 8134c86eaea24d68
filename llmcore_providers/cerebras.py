"""Cerebras."""

from typing import TYPE_CHECKING, Literal

from llmcore.provider import Correction, Provider
from llmcore_providers._hosts import ChatOptions
from llmcore_providers.catalog import Catalog
from llmcore_providers.families.open_models import OPEN_MODELS
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import CerebrasId


class CerebrasOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    clear_thinking: bool
    reasoning_format: Literal["parsed", "raw", "hidden"]
    service_tier: Literal["auto", "default", "flex", "priority"]


Cerebras: Provider["CerebrasId", CerebrasOptions] = Provider.define(
    "cerebras",
    protocols=[OPENAI_CHAT],
    base_url="https://api.cerebras.ai/v1",
    env=["CEREBRAS_API_KEY"],
    options=CerebrasOptions,
    catalog=Catalog("cerebras"),
    corrections=[*OPEN_MODELS, Correction("", {"structured_output_with_tools": False})],
)
