"""Mistral AI."""

from typing import TYPE_CHECKING, Any, Literal, TypedDict

from llmcore.provider import Correction, Provider, Slot

from ._shared.chat import chat_host
from ._toolkit.drafts import each_message
from .families.facts import facts, reasons
from .protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from .catalog.ids import MistralId


__all__ = ["Mistral", "MistralOptions"]


class MistralOptions(TypedDict, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    metadata: dict[str, Any]
    parallel_tool_calls: bool
    prediction: dict[str, Any]
    prompt_mode: Literal["reasoning"]
    safe_prompt: bool


def _spell_part(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"file": {"filename": name, "file_data": url}}:
            return {"type": "document_url", "document_url": url, "document_name": name}
        case {"input_audio": {"data": data}}:
            return {"type": "input_audio", "input_audio": data}
    return part


def _spell_media(message: dict[str, Any]) -> dict[str, Any]:
    content = message["content"]
    return {**message, "content": list(map(_spell_part, content))} if isinstance(content, list) else message


def _mark_prefix(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [*messages[:-1], {**messages[-1], "prefix": True}] if messages[-1]["role"] == "assistant" else messages


_PATCHES = (
    OPENAI_CHAT.patch(
        "target.mistral.tool-choice-any",
        reason="Mistral's word for the tool choice required is any.",
        apply=lambda draft, _: draft.rewrite(
            "tool_choice", using=lambda choice: "any" if choice == "required" else choice
        ),
    ),
    OPENAI_CHAT.patch(
        "target.mistral.random-seed",
        reason="Mistral rejects seed, which it calls random_seed.",
        apply=lambda draft, _: draft.move(Slot.GENERATION, "seed", "random_seed"),
    ),
    OPENAI_CHAT.patch(
        "target.mistral.media-parts",
        reason="Mistral has content parts of its own for documents and audio.",
        apply=lambda draft, _: each_message(draft, _spell_media),
    ),
    OPENAI_CHAT.patch(
        "target.mistral.assistant-prefix",
        reason="Mistral rejects a last message from the assistant unless it is marked as the start of the answer.",
        apply=lambda draft, _: draft.rewrite("messages", using=_mark_prefix),
    ),
)

Mistral: Provider["MistralId", MistralOptions] = chat_host(
    "mistral",
    base_url="https://api.mistral.ai/v1",
    env=["MISTRAL_API_KEY"],
    options=MistralOptions,
    corrections=[
        # These aliases have moved on to models that see.
        Correction(r"(magistral|ministral)-\w+-latest", {"input_modalities": ("text", "image")}),
        reasons("glm-5$", "low", "high", "max"),
        Correction("", {"structured_output_with_tools": False}),
        facts("", system_messages=False, max_temperature=1.5, file_urls=True, any_audio_format=True),
        facts("", checks_message_fields=True, refuses_stream_options=True, prompt_cache_key=True),
    ],
    patches=_PATCHES,
)
