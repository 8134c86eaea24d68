"""OpenRouter, a gateway to most models."""

from typing import TYPE_CHECKING, Any

from llmcore import HostedTool
from llmcore.provider import Context, Correction, Draft, Provider, Slot, When

from ._shared.chat import LevelledCatalog, SamplingOptions
from ._shared.chat_reasoning import REASONING_OBJECT
from ._shared.gateways import CLAUDE_MARKERS, gateway
from ._toolkit.drafts import send_cache_key
from .families.facts import facts
from .protocols.anthropic_messages import ANTHROPIC_MESSAGES
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import OpenrouterId


__all__ = ["OpenRouter", "OpenRouterOptions", "OpenRouterTools"]


class OpenRouterOptions(SamplingOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    modalities: list[str]
    models: list[str]
    plugins: list[dict[str, Any]]
    provider: dict[str, Any]
    session_id: str
    transforms: list[str]


class OpenRouterTools:
    """The tools that OpenRouter runs itself, for any model."""

    def web_search(self, **parameters: Any) -> HostedTool:
        """Search the web. The keywords are OpenRouter's own, such as `max_results`. Sources come back as citations."""
        config = {"type": "openrouter:web_search", "parameters": parameters}
        return HostedTool("web_search", ("openrouter",), OPENAI_CHAT.id, config)


def _least_reasoning(draft: Draft[Any], _: Context) -> Draft[Any]:
    return draft if draft.get("reasoning") else draft.write(Slot.REASONING, {"reasoning": {"effort": "minimal"}})


_PATCHES = (
    REASONING_OBJECT,
    OPENAI_CHAT.patch(
        "target.openrouter.prompt-cache-key",
        reason="OpenRouter sends requests with the same key to the same host, where their cache is.",
        apply=send_cache_key,
    ),
    OPENAI_CHAT.patch(
        "target.small.openrouter-disable-reasoning",
        reason="A small task asks for minimal reasoning even of a model whose efforts are not known.",
        when=When.small(),
        apply=_least_reasoning,
        order=100,
        opt_in=True,
    ),
)

OpenRouter: Provider["OpenrouterId", OpenRouterOptions, OpenRouterTools] = gateway(
    "openrouter",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES, ANTHROPIC_MESSAGES],
    base_url="https://openrouter.ai/api/v1",
    env=["OPENROUTER_API_KEY"],
    options=OpenRouterOptions,
    catalog=LevelledCatalog("openrouter"),
    corrections=[
        Correction("", {"states_bill": True}),
        CLAUDE_MARKERS,
        Correction("", {"hosted_tools": True}, OPENAI_CHAT.id),
        facts("", OPENAI_CHAT.id, video_parts=True, file_urls=True, any_audio_format=True, places_reasoning=True),
    ],
    patches=_PATCHES,
    tools=OpenRouterTools(),
)
