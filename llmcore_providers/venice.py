"""Venice."""

from typing import TYPE_CHECKING, Any

from llmcore.provider import Provider, Slot, When
from llmcore_providers._gateways import EVERY_FAMILY, FAMILY_PATCHES
from llmcore_providers._hosts import LevelledCatalog, SamplingOptions
from llmcore_providers.patches.chat_hosts import REASONING_ENABLED
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT
from llmcore_providers.protocols.openai_chat.patches import send_cache_key

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import VeniceId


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

Venice: Provider["VeniceId", VeniceOptions] = Provider.define(
    "venice",
    protocols=[OPENAI_CHAT],
    base_url="https://api.venice.ai/api/v1",
    env=["VENICE_API_KEY"],
    options=VeniceOptions,
    catalog=LevelledCatalog("venice"),
    corrections=EVERY_FAMILY,
    patches=[*FAMILY_PATCHES, *_PATCHES],
)
