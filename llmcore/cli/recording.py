"""Copying what a model's calls send and receive, for `smoke --record`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self, cast

import attrs
import httpx
from attrs import field, frozen

from llmcore import Context, Hooks, InvalidProviderOutputError, Model, Request
from llmcore.core.inflate import inflater
from llmcore.provider.secrets import secrets_in
from llmcore.runtime.connection import Connection, Destination, connection_to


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
