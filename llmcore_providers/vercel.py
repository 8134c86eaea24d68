"""Vercel's AI Gateway."""

from typing import TYPE_CHECKING, Any

from llmcore.provider import Patch, Provider, Slot, When

from ._shared.chat import ChatOptions, LevelledCatalog
from ._shared.chat_reasoning import REASONING_OBJECT
from ._shared.gateways import gateway
from .protocols.anthropic_messages import ANTHROPIC_MESSAGES
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import VercelId


__all__ = ["Vercel", "VercelOptions"]


class VercelOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    models: list[str]
    providerOptions: dict[str, Any]


_CACHING_AUTO = Patch.target(
    "target.gateway.caching-auto",
    reason="The gateway places cache markers itself, for the models that need them, if it is asked to.",
    when=When(
        "caching is left to the host", lambda c: c.request.cache != "none" and c.capabilities.caching != "markers"
    ),
    apply=lambda draft, _: draft.default(Slot.EXTENSIONS, {"providerOptions": {"gateway": {"caching": "auto"}}}),
)

Vercel: Provider["VercelId", VercelOptions] = gateway(
    "vercel",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES, ANTHROPIC_MESSAGES],
    base_url="https://ai-gateway.vercel.sh/v1",
    env=["AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"],
    options=VercelOptions,
    catalog=LevelledCatalog("vercel"),
    patches=[REASONING_OBJECT, _CACHING_AUTO],
)
