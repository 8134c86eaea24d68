"""Framing: cutting a response body into the messages that a protocol reads."""

import typing
from collections.abc import Iterable

from attrs import define

from llmcore.errors import InvalidProviderOutputError
from llmcore.values import JSON
from llmcore.values.strict_json import parse_json

MAX_FRAME_BYTES = 64 * 2**20


@define
class Frame:
    """One message of a stream: its payload, and its event name if it has one."""

    data: str
    event: str | None = None


class Framer(typing.Protocol):
    """Turns the bytes of one response into frames, however they are split, in linear time."""

    def feed(self, chunk: bytes) -> Iterable[Frame]:
        """The frames that this chunk completes. Raises `InvalidProviderOutputError` on reaching a broken one."""

    def close(self) -> Iterable[Frame]:
        """The frame that the end of the body completes, if any. It may be cut off."""


def check_frame_size(size: int) -> None:
    """Refuse a frame that is over the limit, before buffering any more of it."""
    if size > MAX_FRAME_BYTES:
        raise InvalidProviderOutputError(f"a frame is over the limit of {MAX_FRAME_BYTES >> 20} MiB")


def json_frame(frame: Frame) -> JSON:
    """The JSON in a frame. Raises `InvalidProviderOutputError` if it is malformed."""
    try:
        return parse_json(frame.data)
    except ValueError as error:
        problem = str(error)
    raise InvalidProviderOutputError(f"the provider sent a malformed frame: {problem}", body=frame.data)
