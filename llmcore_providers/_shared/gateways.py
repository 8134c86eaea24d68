"""What a gateway needs to serve the models of every maker."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from llmcore.provider import Correction, Patch, Provider
from llmcore_providers.families.claude.facts import CLAUDE
from llmcore_providers.families.claude.patches import CLAUDE_PATCHES
from llmcore_providers.families.facts import LEVELS, facts
from llmcore_providers.families.gemini.facts import GEMINI_MODELS
from llmcore_providers.families.gemini.schema import SANITIZE_JSON_SCHEMA
from llmcore_providers.families.gpt.facts import GPT
from llmcore_providers.families.grok import GROK

from .chat import chat_host
from .openai_quirks import OPENAI_PATCHES

_CORRECTIONS = (
    *GPT,
    *GROK,
    *CLAUDE,
    *GEMINI_MODELS,
    # A gateway moves a later system message to the front for these, which changes its meaning and loses the cache.
    facts("claude|gemini", "openai-chat", system_messages=False),
    facts("claude|gemini", "openai-responses", system_messages=False),
    # Only Messages can say how these stop thinking.
    Correction(r"claude-sonnet-(5[.-][5-9]|latest)", {"reasoning_efforts": (*LEVELS, "xhigh", "max")}, "openai-chat"),
)
_PATCHES = (*OPENAI_PATCHES, *CLAUDE_PATCHES, SANITIZE_JSON_SCHEMA)

CLAUDE_MARKERS = Correction("claude", {"caching": "markers"}, "openai-chat")
"""For a gateway that passes cache markers on. Claude caches nothing without them."""


def protocol_by_family(protocols: Mapping[str, str]) -> Callable[[str], str]:
    """A `protocol_for` that gives the protocol of the first pattern found in the family, or else Chat."""
    return lambda family: next((id for pattern, id in protocols.items() if re.search(pattern, family)), "openai-chat")


def gateway(id: str, *, corrections: Sequence[Correction] = (), patches: Sequence[Patch] = (), **rest: Any) -> Provider:
    """A `chat_host` that serves GPT, Grok, Claude and Gemini too, and so has their corrections and patches."""
    return chat_host(id, corrections=[*_CORRECTIONS, *corrections], patches=[*_PATCHES, *patches], **rest)
