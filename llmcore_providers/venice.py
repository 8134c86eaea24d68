"""Venice."""

from typing import TYPE_CHECKING, Any

from llmcore.provider import Provider, Slot, When

from ._shared.chat import LevelledCatalog, SamplingOptions
from ._shared.chat_reasoning import REASONING_ENABLED
from ._shared.gateways import gateway
from ._toolkit.drafts import send_cache_key
from .protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from .catalog.ids import VeniceId


__all__ = ["Venice", "VeniceOptions"]


class VeniceOptions(SamplingOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    venice_parameters: dict[str, Any]


_PATCHES = (
    REASONING_ENABLED,
    OPENAI_CHAT.patch(
        "target.venice.prompt-cache-key",
        reason="Venice sends requests with the same key to the same cache.",
        apply=send_cache_key,
    ),
    OPENAI_CHAT.patch(
        "target.small.venice-disable-thinking",
        reason="A small task turns thinking off with Venice's older switch, for a model that ignores the newer one.",
        when=When.small() & When("the caller set no reasoning", lambda context: context.original.reasoning is None),
        apply=lambda draft, _: draft.default(Slot.EXTENSIONS, {"venice_parameters": {"disable_thinking": True}}),
        opt_in=True,
    ),
)

Venice: Provider["VeniceId", VeniceOptions] = gateway(
    "venice",
    base_url="https://api.venice.ai/api/v1",
    env=["VENICE_API_KEY"],
    options=VeniceOptions,
    catalog=LevelledCatalog("venice"),
    patches=_PATCHES,
)
