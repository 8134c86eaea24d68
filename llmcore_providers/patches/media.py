"""Media, moved to where the model can take it, or put into words."""

from collections.abc import Callable

from attrs import evolve

from llmcore import InvalidRequestError, Media, Message, Part, Text, ToolResult, UnsupportedCapabilityError
from llmcore.provider import Context, Patch, When, by_round
from llmcore_providers._toolkit.content import bare_type, image_type
from llmcore_providers._toolkit.histories import BLOCK_PROTOCOLS, CLAUDE_RULES, History, Repair, map_parts, with_parts

_CITES_TEXT = BLOCK_PROTOCOLS & When.id_includes("claude")
_MISSPELT = {"image/jpg": "image/jpeg", "image/pjpeg": "image/jpeg", "image/x-png": "image/png"}


def _label(media: Media) -> str:
    return f"{media.filename} ({media.media_type})" if media.filename else media.media_type


def left_out(media: Media, why: str) -> Text:
    """The note that stands in for media."""
    return Text(f"[{_label(media)} was left out: {why}.]", cache=media.cache)


def map_media(part: Part, change: Callable[[Media], Text | Media]) -> Part:
    """The part with its media changed, whether it is media or a result that holds some."""
    if isinstance(part, ToolResult) and part.media:
        return evolve(part, content=[map_media(item, change) for item in part.content])
    return change(part) if isinstance(part, Media) else part


def _everywhere(change: Callable[[Media, Context], Text | Media]) -> Repair:
    @by_round
    def apply(messages: History, context: Context) -> History:
        return map_parts(messages, lambda part: map_media(part, lambda media: change(media, context)))

    return apply


@by_round
def _inline_data_urls(messages: History, context: Context) -> History:
    def inlined(media: Media, in_result: bool) -> Text | Media:
        if media.url is None or media.url[:5].lower() != "data:":
            return media
        try:
            held = Media.from_url(media.url)
        except ValueError as error:
            if in_result:
                return left_out(media, str(error))
            raise InvalidRequestError(f"{_label(media)} cannot be read: {error}") from error
        media_type = held.media_type if media.media_type.endswith("/*") else media.media_type
        return evolve(media, media_type=media_type, data=held.data, url=None)

    return map_parts(messages, lambda part: map_media(part, lambda media: inlined(media, isinstance(part, ToolResult))))


def _with_true_type(media: Media, context: Context) -> Media:
    if media.modality not in ("image", "pdf"):  # The parameters of other types, such as a sample rate, mean something.
        return media
    found = image_type(media.data) if media.data and media.modality == "image" else None
    true_type = found or _MISSPELT.get(bare_type(media), bare_type(media))
    return media if true_type == media.media_type else evolve(media, media_type=true_type)


def _has_rejected_format(media: Media, context: Context) -> bool:
    """The type of a URL is a guess, so only bytes are judged."""
    taken = context.capabilities.native.get("image_types")
    return bool(taken and media.data and media.modality == "image" and bare_type(media) not in taken)


def _is_readable(media: Media, context: Context) -> bool:
    return media.modality in context.capabilities.input_modalities and not _has_rejected_format(media, context)


def _refuse_format(media: Media, context: Context) -> Media:
    if media.modality in context.capabilities.input_modalities and _has_rejected_format(media, context):
        taken = list(context.capabilities.native["image_types"])
        override = {"native": {"image_types": [*taken, bare_type(media)]}}
        raise UnsupportedCapabilityError(
            f"{context.provider}:{context.model} is not known to read {_label(media)}; convert it to one of "
            f"{', '.join(taken)}, or if it can, pass capabilities={override}"
        )
    return media


def _as_text(media: Media, context: Context) -> Text | Media:
    if media.data is None or media.modality != "text":
        return media
    try:
        text = media.read_text()
    except ValueError as error:
        raise InvalidRequestError(f"{_label(media)} cannot be read: {error}") from error
    if context.options.get("citations") and text.strip() and _CITES_TEXT.test(context):
        return evolve(media, media_type="text/plain", data=text.encode())
    return Text(f"Contents of {_label(media)}:\n{text}", cache=media.cache)


def _excused(media: Media, context: Context) -> Text | Media:
    if media.data != b"" and _is_readable(media, context):
        return media
    return left_out(media, "it is empty" if media.data == b"" else "this model cannot read that kind of file")


def _move_to_user(messages: History, role: str, take: Callable[[Part, list[Part]], Part]) -> History:
    """Follow each message of this role with a user message of whatever `take` moves out of its parts."""
    result = []
    for message in messages:
        moved: list[Part] = []
        result.append(
            with_parts(message, [take(p, moved) for p in message.content]) if message.role == role else message
        )
        if moved:
            result.append(Message.user(moved))
    return tuple(result)


@by_round
def _move_assistant_media(messages: History, context: Context) -> History:
    def take(part: Part, moved: list[Part]) -> Part:
        if not isinstance(part, Media):
            return part
        readable = _is_readable(part, context)
        if readable and context.recall(part) is not None:
            return part
        if readable and part.data:
            moved += [Text("You made this:"), part]
        return Text(f"[Made {_label(part)}.]")

    return _move_to_user(messages, "assistant", take)


@by_round
def _move_result_media(messages: History, context: Context) -> History:
    def take(part: Part, moved: list[Part]) -> Part:
        if not isinstance(part, ToolResult):
            return part
        # Claude takes nothing but text in an error result.
        text_only = part.is_error and CLAUDE_RULES.test(context)
        allowed = () if text_only else context.capabilities.native.get("tool_result_media", ())
        heading = Text(f"From the result of {part.name}:")

        def placed(media: Media) -> Text | Media:
            if media.modality in allowed:
                return media
            moved.extend([heading, media])
            return Text(f"[{_label(media)} follows the tool results.]")

        return map_media(part, placed)

    return _move_to_user(messages, "tool", take)


DATA_URLS = Patch.prompt(
    "prompt.inline-data-urls",
    reason="A data: URL holds the media itself, and most providers reject it as an address.",
    apply=_inline_data_urls,
    parts=(Media,),
    order=100,
)
CORRECT_TYPE = Patch.prompt(
    "prompt.correct-media-type",
    reason="A type is rejected if it is spelled loosely, as image/jpg, or is not that of the bytes, as with a JPEG "
    "saved as .png.",
    apply=_everywhere(_with_true_type),
    parts=(Media,),
    order=101,
)
TEXT_MEDIA = Patch.prompt(
    "prompt.text-media-to-text",
    reason="Every model reads text, but few providers take a text file as an attachment. It stays one, as plain "
    "text, only for Claude to cite.",
    apply=_everywhere(_as_text),
    parts=(Media,),
    order=105,
)
ASSISTANT_MEDIA = Patch.prompt(
    "prompt.assistant-media-to-user",
    reason="Only its maker takes media in an assistant turn. Others get a note there, and the media after it if they "
    "can read it.",
    apply=_move_assistant_media,
    parts=(Media,),
    order=110,
)
UNSUPPORTED_MEDIA = Patch.prompt(
    "prompt.unsupported-media",
    reason="Media that is empty or that the model cannot read becomes a note saying so, instead of an error.",
    apply=_everywhere(_excused),
    parts=(Media,),
    order=120,
    opt_in=True,
)
REFUSE_FORMAT = Patch.prompt(
    "prompt.refuse-image-format",
    reason="An image in a format that the provider rejects fails before it is uploaded.",
    when=When.capable("image_types"),
    apply=_everywhere(_refuse_format),
    parts=(Media,),
    order=130,
)
RESULT_MEDIA = Patch.prompt(
    "prompt.tool-result-media-to-user",
    reason="Media that the model does not take inside a tool result goes in a user message after the results.",
    apply=_move_result_media,
    parts=(Media,),
    order=320,
)
