"""Recording real traffic to a file, and answering from that file later.

The file is JSON, laid out for reading in a diff. It has no request headers, since that is where credentials go.
"""

import base64
import difflib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

import httpx

from llmcore.errors import bad_argument
from llmcore.net.taps import Tap, tapping
from llmcore.preparing.pipeline import Outbound
from llmcore.provider import ShapeError, checker
from llmcore.provider.secrets import REDACTED, redact, secrets_in
from llmcore.reading.reader import ResponseReader
from llmcore.values import JSON
from llmcore.values.masking import is_sensitive

from .copying import check_not_spelled_out, copied, redacted_body
from .script import is_scripted

# How the body travelled, which is not how it is kept, and whose account it was.
_LEFT_OUT = re.compile("content-(encoding|length)|transfer-encoding|.*(organization|project|account).*")
_MOST_DIFF_LINES = 40
_WORD = r"[][\w.:~+/=%-]+"  # A credential, or its redaction.


class _Exchange(TypedDict):
    """`response` has the lines of a text body, and `response_base64` any other."""

    path: str
    request: JSON
    status: int
    headers: dict[str, str]
    response: NotRequired[list[str]]
    response_base64: NotRequired[str]


class _File(TypedDict):
    version: Literal[1]
    exchanges: list[_Exchange]


@contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[None]:
    """In a `with` block, make model calls for real and save them for `replay`, without their credentials.

    It covers every thread and event loop of the process, except for scripted models. The file is replaced when the
    block ends, even by an exception, unless no response had come by then.

    Args:
        path: The file to write. Its folders are made if need be.

    Raises:
        AssertionError: A response holds a credential that cannot be taken out. Nothing is written.
    """
    file, recorder = Path(path), _Recorder()
    file.parent.mkdir(parents=True, exist_ok=True)  # A bad folder is found before anything is paid for.
    try:
        with tapping(recorder):
            yield
    except BaseException:
        if recorder.copies:
            recorder.save(file)
        raise
    recorder.save(file)


def replay(path: str | os.PathLike[str]) -> AbstractContextManager[None]:
    """In a `with` block, answer model calls from a file that `record` wrote. They need no network and no key.

    A request gets the first unused response that was recorded for the same URL path and body. With none, the call
    raises `AssertionError`, which shows how it differs from the nearest request in the file.

    Args:
        path: The file to read.

    Raises:
        InvalidRequestError: The file is missing, or is not a recording.
    """
    try:
        content: _File = json.loads(Path(path).read_bytes())
        checker(_File)(content)
        return tapping(_Player(path, content["exchanges"]))
    except (OSError, ValueError, ShapeError) as error:
        problem = f"{os.fspath(path)} cannot be replayed: {error}; make it with llmcore.testing.record"
        raise bad_argument(problem) from error


class _Unscripted(Tap):
    def covers(self, outbound: Outbound, transport: httpx.AsyncBaseTransport | None) -> bool:
        return not is_scripted(outbound.model)


class _Recorder(_Unscripted):
    def __init__(self) -> None:
        self.copies: list[tuple[Outbound, httpx.Response, bytes]] = []
        self._secrets: set[str] = set()

    def watch(self, outbound: Outbound, response: httpx.Response, secrets: Sequence[str]) -> httpx.Response:
        self._secrets.update(secrets)
        return copied(response, lambda body: self.copies.append((outbound, response, body)))

    def save(self, file: Path) -> None:
        content = _File(version=1, exchanges=[_stored(*copy, list(self._secrets)) for copy in self.copies])
        file.write_text(_indented(content) + "\n", encoding="utf-8")


def _stored(outbound: Outbound, response: httpx.Response, body: bytes, secrets: list[str]) -> _Exchange:
    headers = {
        name: redact(value, secrets)
        for name, value in response.headers.items()
        if not (_LEFT_OUT.fullmatch(name) or is_sensitive(name, value))
    }
    body = redacted_body(body, headers.get("content-type", ""), secrets)
    reader = ResponseReader(outbound)
    reader.start(response.status_code, headers)
    check_not_spelled_out(body, [*reader.feed(body), *reader.close()], secrets)
    path, request = _asked(outbound, secrets)
    stored = _Exchange(path=path, request=request, status=response.status_code, headers=headers)
    try:
        stored["response"] = body.decode().split("\n")
    except UnicodeDecodeError:
        stored["response_base64"] = base64.b64encode(body).decode()
    return stored


class _Player(_Unscripted):
    def __init__(self, file: str | os.PathLike[str], exchanges: list[_Exchange]) -> None:
        self._file = os.fspath(file)
        self._unused = [(_key(each["path"], each["request"]), _response(each)) for each in exchanges]

    def answer(self, outbound: Outbound) -> httpx.Response:
        key = _key(*_asked(outbound, _known_secrets(outbound)))
        # A stand-in for a credential may be an ordinary word, which the recording has as it is.
        unredacted = _key(*_asked(outbound, []))
        equal = (entry for entry in self._unused if entry[0] in (key, unredacted))
        for entry in chain(equal, (entry for entry in self._unused if _fills_gaps(key, entry[0]))):
            self._unused.remove(entry)
            return entry[1]
        raise AssertionError(
            f"{self._file} has no response left for this request to {outbound.model}; record it again"
            + _difference(key, [recorded for recorded, _ in self._unused])
        )


def _known_secrets(outbound: Outbound) -> list[str]:
    """Those that need no fetching."""
    provider = outbound.model.provider
    keys = [key for key in (provider.api_key, *map(os.environ.get, provider.env)) if isinstance(key, str)]
    return [*keys, *secrets_in(outbound.url, outbound.headers), *outbound.secrets_in_body()]


def _fills_gaps(key: list[str], recorded: list[str]) -> bool:
    """Whether it has a word wherever the recording had a credential. A replay may not know what that was."""
    return len(key) == len(recorded) and all(
        line == old or (REDACTED in old and re.fullmatch(_WORD.join(map(re.escape, old.split(REDACTED))), line))
        for line, old in zip(key, recorded, strict=True)
    )


def _asked(outbound: Outbound, secrets: list[str]) -> tuple[str, JSON]:
    """What tells requests apart. The host and the query are left out: they vary by machine, and may hold a key."""
    path, request = redact([httpx.URL(outbound.url).path, json.loads(outbound.content)], secrets)
    return path, request


def _key(path: str, request: JSON) -> list[str]:
    return [path, *_indented(request, sort_keys=True).splitlines()]


def _response(exchange: _Exchange) -> httpx.Response:
    body = base64.b64decode(exchange.get("response_base64", "")) or "\n".join(exchange.get("response", ())).encode()
    headers = httpx.Headers(exchange["headers"], encoding="utf-8")
    return httpx.Response(exchange["status"], headers=headers, stream=httpx.ByteStream(body))


def _difference(key: list[str], recorded: list[list[str]]) -> str:
    if not recorded:
        return ""
    nearest = min(recorded, key=lambda other: len(set(key) ^ set(other)))
    lines = list(difflib.unified_diff(nearest, key, "recorded", "asked", lineterm="", n=1))
    return "".join(f"\n{line:.200}" for line in lines[:_MOST_DIFF_LINES])


def _indented(data: JSON, sort_keys: bool = False) -> str:
    return json.dumps(data, indent=2, sort_keys=sort_keys)
