"""GitHub Copilot: Claude on Messages, GPT-5 and later on Responses, and the rest on Chat."""

from typing import TYPE_CHECKING, Any

from llmcore import Media, Message, ToolResult
from llmcore.provider import Context, Draft, HttpRequest, Patch, Provider, When

from ._shared.chat import ChatOptions
from ._shared.gateways import CLAUDE_MARKERS, gateway, protocol_by_family
from ._toolkit.content import without
from ._toolkit.drafts import each_message
from .families.facts import facts
from .protocols.anthropic_messages import ANTHROPIC_MESSAGES
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import GithubCopilotId


__all__ = ["GitHubCopilot", "GitHubCopilotOptions"]


class GitHubCopilotOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


def _has_image(message: Message) -> bool:
    parts = (inner for part in message.content for inner in (part.media if isinstance(part, ToolResult) else [part]))
    return any(isinstance(part, Media) and part.modality == "image" for part in parts)


def _describe_turn(request: HttpRequest, context: Context) -> HttpRequest:
    # The history as it was given: repairs can add user messages that no user wrote.
    roles = [message.role for message in context.original.messages if message.role != "system"]
    headers = {"x-initiator": "user" if roles[-1:] == ["user"] else "agent"}
    if any(map(_has_image, context.request.messages)):
        headers["copilot-vision-request"] = "true"
    return HttpRequest(request.url, {**headers, **request.headers}, request.body)


def _marker_on_message(message: dict[str, Any]) -> dict[str, Any]:
    lists = {key: message[key] for key in ("content", "tool_calls") if isinstance(message.get(key), list)}
    if not any("cache_control" in item for items in lists.values() for item in items):
        return message
    unmarked = {key: _unmarked(items) for key, items in lists.items()}
    return message | unmarked | {"copilot_cache_control": {"type": "ephemeral"}}


def _unmarked(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [without(item, "cache_control") for item in items]


def _respell_markers(draft: Draft[Any], _: Context) -> Draft[Any]:
    return each_message(draft, _marker_on_message).rewrite("tools", using=_unmarked)


_PATCHES = (
    Patch.transport(
        "transport.github-copilot.headers",
        reason="Copilot bills a request by who began it, and rejects images that no header announces.",
        apply=_describe_turn,
    ),
    OPENAI_CHAT.patch(
        "target.github-copilot.cache-control",
        reason="On Chat, Copilot takes a cache marker on the message, as copilot_cache_control.",
        when=When.id_includes("claude"),
        apply=_respell_markers,
    ),
)

GitHubCopilot: Provider["GithubCopilotId", GitHubCopilotOptions] = gateway(
    "github-copilot",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES, ANTHROPIC_MESSAGES],
    base_url="https://api.githubcopilot.com",
    env=["COPILOT_GITHUB_TOKEN", "GITHUB_TOKEN"],
    protocol_for=protocol_by_family({"claude": ANTHROPIC_MESSAGES.id, "^gpt-[5-9]": OPENAI_RESPONSES.id}),
    options=GitHubCopilotOptions,
    corrections=[CLAUDE_MARKERS, facts("", OPENAI_CHAT.id, top_k=False, max_completion_tokens=True)],
    patches=_PATCHES,
)
