"""Fixtures in the layout of `golden/`: one folder for each exchange with a provider.

    <protocol>/<case>/
        case.json      the provider, model, origin, status and content type
        request.json   the portable request
        response.raw   the response's body, decompressed
        body.json      snapshot: the body that is sent for the request
        events.jsonl   snapshot: the events that the response gives, and last the error if it gives one

The snapshots come from replaying the redacted exchange, so they agree with the files beside them.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self, cast

import attrs
import httpx
import trio
from attrs import field, frozen

import llmcore
from llmcore import JSON, Context, Hooks, InvalidProviderOutputError, LLMError, Model, Request, schema
from llmcore.core.inflate import inflater
from llmcore.provider.secrets import redact, secrets_in
from llmcore.runtime.connection import Connection, Destination, connection_to

_LONGEST_NAME = 100
# What an error holds of the library's own, which would change a snapshot though the provider said the same.
_VOLATILE = ("message", "patch_trace", "progress")


class Unredactable(Exception):
    """A response holds a credential in a form that cannot be taken out."""


@frozen
class Exchange:
    """One request and its decompressed response. `secrets` are the credentials that were sent."""

    request: Request
    status: int
    content_type: str
    response: bytes = field(repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)


class Recorder(httpx.AsyncBaseTransport):
    """Keeps the `exchanges` of the calls that are made, one at a time, with its `model`. Use it in `async with`."""

    def __init__(self, model: Model) -> None:
        self.exchanges: list[Exchange] = []
        self.model = attrs.evolve(
            model, provider=model.provider.with_(transport=self), hooks=(*model.hooks, Hooks(request=self._remember))
        )
        self._transport = model.provider.transport
        self._connections: list[Connection] = []
        self._request = Request()

    def _remember(self, request: Request, _: Context) -> Request:
        self._request = request
        return request

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """Send the request as it would have been sent, and copy the response as it is read."""
        secrets = secrets_in(str(request.url), dict(request.headers))
        if self._transport:
            response = await self._transport.handle_async_request(request)
        else:
            self._connections.append(connection := connection_to(Destination.of(request.url)))
            response = await connection.send(request, secrets)

        def keep(received: bytes) -> None:
            with suppress(InvalidProviderOutputError):  # Broken compression: the call has failed, with no body to keep.
                body = b"".join(inflater(response.headers.get("content-encoding", ""))(received))
                content_type = response.headers.get("content-type", "")
                self.exchanges.append(Exchange(self._request, response.status_code, content_type, body, secrets))

        copied = _CopiedBody(cast(httpx.AsyncByteStream, response.stream), keep)
        return httpx.Response(response.status_code, headers=response.headers, stream=copied)

    async def aclose(self) -> None:
        """Close the connections that were opened here."""
        for connection in self._connections:
            await connection.aclose()


class _CopiedBody(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, on_close: Callable[[bytes], None]) -> None:
        self._stream, self._chunks, self._on_close = stream, aiter(stream), on_close
        self._received = bytearray()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        self._received += chunk
        return chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
        self._on_close(bytes(self._received))


def case_folder(root: Path, model: Model, label: str) -> Path:
    """Where a case of this model goes. Whatever the id holds, it stays within one folder's name."""
    name = f"{model.provider.id}-{model.id}"
    safe = re.sub(r"[^a-z0-9._-]+", "-", name.lower())[:_LONGEST_NAME]
    if safe != name:  # Ids that differ only in what was replaced must not share a folder.
        safe += "-" + hashlib.sha256(name.encode()).hexdigest()[:6]
    return root / model.protocol.id / f"{safe}-{label}"


async def write_case(
    folder: Path, model: Model, exchange: Exchange, origin: Literal["captured", "written"] = "captured"
) -> None:
    """Write one case with no credential in it. Raises `Unredactable`, having written nothing, if that cannot be."""
    exchange = _redacted(exchange)
    body, events = await _snapshots(model, exchange)
    found = [body, events, _joined_deltas(events), _unescaped(exchange.response)]
    if redact(found, exchange.secrets) != found:
        raise Unredactable("the response spells out a credential in pieces or in escapes")
    case = {
        "provider": model.provider.id,
        "model": model.id,
        "origin": origin,
        "status": exchange.status,
        "headers": {"content-type": exchange.content_type},
    }
    documents = {"case.json": case, "request.json": schema.encode(exchange.request), "body.json": body}
    files = {name: (json.dumps(document, indent=2) + "\n").encode() for name, document in documents.items()}
    files["events.jsonl"] = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events).encode()
    files["response.raw"] = exchange.response
    await trio.Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        await trio.Path(folder, name).write_bytes(content)


def _redacted(exchange: Exchange) -> Exchange:
    # Latin-1 gives each byte a character and takes it back unchanged.
    exposed = [schema.encode(exchange.request), exchange.content_type, exchange.response.decode("latin-1")]
    request, content_type, text = redact(exposed, exchange.secrets)
    response = text.encode("latin-1")
    if response != exchange.response and "amazon.eventstream" in content_type:
        raise Unredactable("the response holds a credential inside a frame with a checksum")
    return attrs.evolve(exchange, request=schema.decode(request, Request), content_type=content_type, response=response)


async def _snapshots(model: Model, exchange: Exchange) -> tuple[JSON, list[JSON]]:
    """The body and the events of an exchange, with no network and no credentials."""

    def respond(_: httpx.Request) -> httpx.Response:
        headers = {b"content-type": exchange.content_type.encode()}
        return httpx.Response(exchange.status, headers=headers, stream=httpx.ByteStream(exchange.response))

    offline = model.provider.with_(
        transport=httpx.MockTransport(respond), authenticate=lambda _: {}, key_required=False
    )
    model = attrs.evolve(model, provider=offline)
    prepared = await llmcore.prepare(model, request=exchange.request)
    events = []
    try:
        async with llmcore.stream_turn(model, request=exchange.request, retry=False) as turn:
            async for event in turn:
                events.append(schema.encode(event))
    except LLMError as error:
        events.append({name: value for name, value in schema.encode(error).items() if name not in _VOLATILE})
    return prepared.body, events


def _unescaped(response: bytes) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), response.decode("latin-1"))


def _joined_deltas(events: list[JSON]) -> list[str]:
    blocks = defaultdict(list)
    for event in events:
        if event["type"].endswith("-delta"):
            blocks[event["type"], event["id"]].append(event["text"])
    return ["".join(pieces) for pieces in blocks.values()]
