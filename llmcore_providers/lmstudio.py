"""LM Studio's local server."""

from typing import TYPE_CHECKING, TypedDict

from llmcore.provider import Provider

from ._shared.chat import LOCAL_SERVER, chat_host
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import LmstudioId


__all__ = ["LMStudio", "LMStudioOptions"]


class LMStudioOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    repeat_penalty: float
    ttl: int


LMStudio: Provider["LmstudioId", LMStudioOptions] = chat_host(
    "lmstudio",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url="http://127.0.0.1:1234/v1",
    env=["LMSTUDIO_API_KEY"],
    key_required=False,
    options=LMStudioOptions,
    corrections=LOCAL_SERVER,
)
