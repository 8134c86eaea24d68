"""From the prompt, flags and files of `run` and `prepare` to one `Request`."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

import llmcore
from llmcore import InvalidRequestError, Media, Message, OutputSchema, Request, schema

from .arguments import UsageError


def request_from(arguments: Namespace) -> Request:
    """The stored request, if any, with the flags laid over it and the prompt as its last message."""
    request = _stored_request(arguments.request) if arguments.request else Request()
    flags = {name: getattr(arguments, name) for name in ("system", "temperature", "max_tokens", "reasoning")}
    flags["output"] = arguments.output_schema and _output_schema(arguments.output_schema)
    try:
        request = attrs.evolve(request, **{name: value for name, value in flags.items() if value is not None})
    except ValueError as error:
        raise UsageError(str(error)) from None

    content: list[Media | str] = [_attachment(path) for path in arguments.attach]
    prompt = arguments.prompt
    if prompt == "-" or (prompt is None and not request.messages and sys.stdin and not sys.stdin.isatty()):
        prompt = _read_stdin().rstrip()
    if prompt and not prompt.isspace():
        content.append(prompt)
    if content:
        return request.extend(Message.user(content))
    if prompt is None and request.messages:
        return request
    raise UsageError("the prompt is empty: give it as an argument, or on stdin")


def _read_stdin() -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(sys.stdin.buffer.read()), "utf-8-sig").read() if sys.stdin else ""
    except UnicodeDecodeError as error:
        raise UsageError(f"stdin is not UTF-8 text (at byte {error.start}); other files go in --attach") from None
    except OSError as error:
        raise UsageError(f"stdin: {error.strerror}") from None


def _stored_request(path: Path) -> Request:
    with _blaming(path):
        return schema.decode(json.loads(path.read_bytes()), Request)


def _output_schema(path: Path) -> OutputSchema | None:
    with _blaming(path):
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict):
            raise ValueError('a JSON Schema must be an object, such as {"type": "string"}')
        return llmcore.request(output=document).output


def _attachment(path: Path) -> Media:
    with _blaming(path):
        try:
            media = Media.from_path(path)
        except ValueError:
            return Media.from_path(path, "text/plain")
    # Scripts and settings have types such as application/x-sh, which would pass for binary documents.
    if media.modality == "pdf" and media.media_type != "application/pdf" and b"\0" not in (media.data or b""):
        return attrs.evolve(media, media_type="text/plain")
    return media


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Report whatever is wrong with a file under its name."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}: not valid JSON: {error.msg}: line {error.lineno} column {error.colno}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: byte {error.start} is not valid {error.encoding}; save the file as UTF-8") from None
    except RecursionError:
        raise UsageError(f"{path}: the JSON is nested too deeply") from None
    except (ValueError, InvalidRequestError) as error:
        raise UsageError(f"{path}: {error}") from None
