"""LM Studio's local server."""

from typing import TYPE_CHECKING, TypedDict

from llmcore.provider import Provider
from llmcore_providers._hosts import LOCAL_SERVER
from llmcore_providers.catalog import Catalog
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT
from llmcore_providers.protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import LmstudioId


class LMStudioOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    repeat_penalty: float
    ttl: int


LMStudio: Provider["LmstudioId", LMStudioOptions] = Provider.define(
    "lmstudio",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url="http://127.0.0.1:1234/v1",
    env=["LMSTUDIO_API_KEY"],
    key_required=False,
    options=LMStudioOptions,
    catalog=Catalog("lmstudio"),
    corrections=LOCAL_SERVER,
)
