"""Quirks of the Chat protocol that can show on any host."""

from llmcore.provider import Patch, Slot, When

ON_CHAT = When.protocol("openai-chat")

PATCHES = (
    Patch.target(
        "target.openai-chat.include-usage",
        reason="A stream reports no usage unless it is asked to.",
        when=ON_CHAT & ~When.provider("mistral"),
        apply=lambda draft, _: draft.default(Slot.EXTENSIONS, {"stream_options": {"include_usage": True}}),
    ),
    Patch.target(
        "target.openai-chat.max-tokens-field",
        reason="OpenAI's newer models refuse max_tokens, while most other hosts ignore max_completion_tokens.",
        when=ON_CHAT
        & (
            When.provider("openai", "azure", "xai", "github-copilot", "cerebras")
            | (When.provider("openai-compatible") & When.id_matches(r"^(o\d|gpt-([5-9]|\d\d\b))"))
        ),
        apply=lambda draft, _: draft.move(Slot.GENERATION, "max_tokens", "max_completion_tokens"),
    ),
)
