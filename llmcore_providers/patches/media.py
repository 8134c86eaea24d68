"""Media, moved to where the model can take it, or put into words."""

from collections.abc import Callable

from attrs import evolve

from llmcore import InvalidRequestError, Media, Message, Part, Text, ToolResult
from llmcore.provider import Context, Patch

from .editing import CLAUDE_RULES, History, map_parts, with_parts


def _may_have_media(messages: History) -> bool:
    for message in messages:
        for part in message.content:
            if type(part) is Media or (type(part) is ToolResult and type(part.content) is tuple):
                return True
    return False


def _label(media: Media) -> str:
    return f"{media.filename} ({media.media_type})" if media.filename else media.media_type


def _map_media(part: Part, change: Callable[[Media], Text | Media]) -> Part:
    if isinstance(part, ToolResult) and part.media:
        return evolve(part, content=[_map_media(item, change) for item in part.content])
    return change(part) if isinstance(part, Media) else part


def _everywhere(change: Callable[[Media, Context], Text | Media]) -> Callable[[History, Context], History]:
    def apply(messages: History, context: Context) -> History:
        if not _may_have_media(messages):
            return messages
        return map_parts(messages, lambda part: _map_media(part, lambda media: change(media, context)))

    return apply


def _as_text(media: Media, context: Context) -> Text | Media:
    if media.data is None or media.modality != "text":
        return media
    try:
        text = media.data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        problem = f"{_label(media)} is not UTF-8; save it as that, or decode it and pass the text"
        raise InvalidRequestError(problem, stage="prepare") from error
    return Text(f"Contents of {_label(media)}:\n{text}", cache=media.cache)


def _excused(media: Media, context: Context) -> Text | Media:
    if media.data != b"" and media.modality in context.capabilities.input_modalities:
        return media
    why = "it is empty" if media.data == b"" else "this model cannot read that kind of file"
    return Text(f"[{_label(media)} was left out: {why}.]", cache=media.cache)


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


def _move_assistant_media(messages: History, context: Context) -> History:
    def take(part: Part, moved: list[Part]) -> Part:
        if not isinstance(part, Media):
            return part
        readable = part.modality in context.capabilities.input_modalities
        if readable and context.recall(part) is not None:
            return part
        if readable and part.data:
            moved += [Text("You made this:"), part]
        return Text(f"[Made {_label(part)}.]")

    return _move_to_user(messages, "assistant", take) if _may_have_media(messages) else messages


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

        return _map_media(part, placed)

    return _move_to_user(messages, "tool", take) if _may_have_media(messages) else messages


TEXT_MEDIA = Patch.prompt(
    "prompt.text-media-to-text",
    reason="Every model reads text, but few providers take a text file as an attachment.",
    apply=_everywhere(_as_text),
    order=100,
)
ASSISTANT_MEDIA = Patch.prompt(
    "prompt.assistant-media-to-user",
    reason="Only its maker takes media in an assistant turn. Others get a note there, and the media after it if they "
    "can read it.",
    apply=_move_assistant_media,
    order=110,
)
UNSUPPORTED_MEDIA = Patch.prompt(
    "prompt.unsupported-media",
    reason="Media that is empty or that the model cannot read becomes a note saying so, instead of an error.",
    apply=_everywhere(_excused),
    order=120,
    opt_in=True,
)
RESULT_MEDIA = Patch.prompt(
    "prompt.tool-result-media-to-user",
    reason="Media that the model does not take inside a tool result goes in a user message after the results.",
    apply=_move_result_media,
    order=320,
)
