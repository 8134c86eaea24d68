"""OpenCode Zen, a gateway that serves Claude, GPT and Gemini each on its maker's protocol, and the rest on Chat."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from llmcore import Reasoning
from llmcore.provider import AuthRequest, Context, Draft, Provider, Slot, When, bearer

from ._shared.gateways import gateway, protocol_by_family
from ._toolkit.drafts import send_cache_key
from .protocols.anthropic_messages import ANTHROPIC_MESSAGES
from .protocols.gemini import GEMINI
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import OpencodeId


__all__ = ["OpenCode"]

_PROTOCOLS = {
    r"^(claude|qwen3\.\d+-plus|minimax-m2.*-free)": ANTHROPIC_MESSAGES.id,
    r"^gpt-\d": OPENAI_RESPONSES.id,
    "^gemini": GEMINI.id,
}
_KEY_HEADERS = {
    ("/messages", "/messages/count_tokens"): "x-api-key",
    (":streamGenerateContent", ":generateContent", ":countTokens"): "x-goog-api-key",
}


def _authenticate(request: AuthRequest) -> Mapping[str, str]:
    """Each endpoint reads the key where its maker's does."""
    path = request.url.partition("?")[0]
    header = next((name for endings, name in _KEY_HEADERS.items() if path.endswith(endings)), None)
    return {header: request.key} if header and request.key else bearer(request)


def _cache_key_and_summary(draft: Draft[Any], context: Context) -> Draft[Any]:
    draft = send_cache_key(draft, context)
    asked = context.request.reasoning or Reasoning()
    silent = "none" in (asked.effort, asked.summary) or not context.capabilities.reasoning
    return draft if silent else draft.default(Slot.REASONING, {"reasoning": {"summary": "auto"}})


_GPT5 = OPENAI_RESPONSES.patch(
    "target.opencode.gpt5-cache-and-reasoning",
    reason="Zen finds a cache by its key, and shows GPT's reasoning only if a summary is asked for.",
    when=When.id_matches("gpt-[5-9]"),
    apply=_cache_key_and_summary,
)

OpenCode: Provider["OpencodeId"] = gateway(
    "opencode",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES, ANTHROPIC_MESSAGES, GEMINI],
    base_url="https://opencode.ai/zen/v1",
    env=["OPENCODE_API_KEY"],
    protocol_for=protocol_by_family(_PROTOCOLS),
    authenticate=_authenticate,
    patches=[_GPT5],
)
