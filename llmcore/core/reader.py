"""Reading one response: bytes in, events out.

The body goes through frames, native events, `step` and stream patches. Until its first frame it is also kept, since it
may turn out to be a document, such as an error or a login page, which is explained at the end.

A failure is kept in `failure` rather than raised, because the events before it in the same chunk are still due.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from llmcore.errors import InvalidProviderOutputError, LLMError, ProviderResponseError, TransportError
from llmcore.provider import ErrorResponse, Frame, ShapeError, StreamError, checker, mend_json, parse_json
from llmcore.provider.secrets import redact
from llmcore.values import JSON, TurnEvent, UsageEvent

from .output import OutputToolMask
from .pipeline import Outbound
from .retry import server_delay

MAX_RESPONSE_BYTES = 512 * 2**20
MAX_ERROR_BYTES = 2**20
MAX_SILENT_FRAMES = 2**18
"""Frames that give no event. Tiny ones would take minutes to reach the limit in bytes."""

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")
_DOCUMENT_START = re.compile(rb"(\xef\xbb\xbf)?\s{0,256}[{[<]")
_SHOULD_RETRY = {"true": True, "false": False}


class ResponseReader:
    """Call `start`, then `feed` until `done` or the body ends, then `close`."""

    def __init__(self, outbound: Outbound) -> None:
        self.outbound = outbound
        self.secrets: list[str] = []
        self.status: int | None = None
        self.request_id: str | None = None
        self.failure: LLMError | None = None
        self.done = False
        """Nothing more needs to be read."""
        self.started = False
        """An event has gone out, so the turn can no longer be retried."""
        self.frames: list[Frame] | None = None
        """Set this to a list to have the frames added to it, redacted."""

        self._protocol = protocol = outbound.model.protocol
        self._headers: Mapping[str, str] = {}
        self._framer = protocol.framing()
        self._check = checker(protocol.event_type)
        self._state = protocol.initial(outbound.context)
        tool_name = outbound.output and outbound.output.tool_name
        self._mask = OutputToolMask(tool_name) if tool_name else None
        self._early_usage: list[TurnEvent] = []
        self._opening: bytearray | None = bytearray()
        self._no_stream = False
        self._size = 0
        self._silent_frames = 0

    @property
    def finished(self) -> bool:
        """The outcome is known, so that what may still come is only worth a short wait."""
        if self._opening is None:
            return self._protocol.finished(self._state)
        return self._no_stream or (self._starts_like_document() and not self._labelled_stream())

    @property
    def complete(self) -> bool:
        return self._protocol.complete(self._state)

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self._headers = status, headers
        self.request_id = next((headers[name] for name in _REQUEST_ID_HEADERS if name in headers), None)
        if self.request_id:
            self.request_id = redact(self.request_id, self.secrets)
        self._no_stream = not 200 <= status < 300

    def feed(self, chunk: bytes) -> list[TurnEvent]:
        self._size += len(chunk)
        if self._size > MAX_RESPONSE_BYTES:
            self._fail(InvalidProviderOutputError(f"the response is over the limit of {MAX_RESPONSE_BYTES >> 20} MiB"))
            return []
        events = [] if self._no_stream else self._read(self._framer.feed, chunk)
        if self._opening is not None:
            self._opening += chunk[: MAX_ERROR_BYTES - len(self._opening)]
            full = len(self._opening) == MAX_ERROR_BYTES
            if self._no_stream or ((self.failure or full) and self._starts_like_document()):
                self._no_stream, self.failure, self.done = True, None, full
        return self._outgoing(events)

    def close(self, broken: LLMError | None = None) -> list[TurnEvent]:
        """The last events. `broken` says how the body failed, if it did. A finished turn survives a cut."""
        events: list[TurnEvent] = []
        cut = not self.done
        if cut and not self._no_stream:
            events = self._read(self._framer.close)
            if isinstance(self.failure, InvalidProviderOutputError):  # The last frame was cut, not malformed.
                self.failure = None
        if self._opening is not None and self.failure is None:
            self._close_without_frames(self._opening.decode("utf-8-sig", "replace"), broken)
        corrupt = isinstance(broken, InvalidProviderOutputError)
        if self.failure is None and broken and (corrupt or (cut and not self.finished)):
            self._fail(broken)
        if self.failure is None:
            try:
                events += self._protocol.flush(self._state)
            except Exception as error:
                self._fail(self._as_llm_error(error))
        return self._outgoing(events)

    def _close_without_frames(self, text: str, broken: LLMError | None) -> None:
        mislabelled = "content-type" in self._headers and not self._labelled_stream()
        if self._no_stream or self._starts_like_document() or (mislabelled and text.strip() and not broken):
            self._no_stream = True
            self._fail(self._explain(text))
        elif not (text.strip() or broken):
            self._fail(
                TransportError(f"the server sent an empty response (HTTP {self.status}); send the request again")
            )

    def _starts_like_document(self) -> bool:
        return _DOCUMENT_START.match(self._opening or b"") is not None

    def _labelled_stream(self) -> bool:
        return "stream" in self._headers.get("content-type", "").lower()

    def _read(self, frames_of: Callable[..., Iterable[Frame]], *chunk: bytes) -> list[TurnEvent]:
        protocol, state = self._protocol, self._state
        events: list[TurnEvent] = []
        try:
            for frame in frames_of(*chunk):
                self._opening = None
                if self.frames is not None:
                    self.frames.append(Frame(*redact([frame.data, frame.event], self.secrets)))
                stepped: Sequence[TurnEvent] = ()
                if (native := protocol.parse(frame)) is not None:
                    self._check(native)
                    events += (stepped := protocol.step(state, native))
                    if protocol.terminal(state):
                        self.done = True
                        break
                if not stepped:
                    self._count_silent_frame()
        except Exception as error:
            failure = self._as_llm_error(error)
            if self.complete and isinstance(failure, InvalidProviderOutputError):
                self.done = True
            else:
                self._fail(failure)
        return events

    def _count_silent_frame(self) -> None:
        self._silent_frames += 1
        if self._silent_frames > MAX_SILENT_FRAMES:
            raise InvalidProviderOutputError(f"the response is over the limit of {MAX_SILENT_FRAMES:,} empty events")

    def _outgoing(self, events: list[TurnEvent]) -> list[TurnEvent]:
        if not self.started:
            # Usage alone is not output: an overload that follows it can still be retried.
            first = next((at for at, event in enumerate(events) if type(event) is not UsageEvent), len(events))
            self._early_usage = events[:first][-1:] or self._early_usage
            if first == len(events):
                return []
            self.started = True
            events = self._early_usage + events[first:]
        if self._mask:
            events = [shown for event in events for shown in self._mask(event)]
        return self._patched(events) if self.outbound.stream_patches else events

    def _patched(self, events: Sequence[TurnEvent]) -> list[TurnEvent]:
        trace, context = self.outbound.trace, self.outbound.context
        for patch in self.outbound.stream_patches:
            events = [trace.apply(patch, event, context) for event in events]
        return list(events)

    def _as_llm_error(self, error: Exception) -> LLMError:
        if isinstance(error, LLMError):
            return error
        if isinstance(error, StreamError):
            return self._classified(mend_json(error.body))
        if isinstance(error, ShapeError):
            return InvalidProviderOutputError(f"the provider sent a malformed event: {error}")
        reason = redact(repr(error), self.secrets)
        unreadable = InvalidProviderOutputError(f"the provider sent an event that cannot be read: {reason:.300}")
        unreadable.__cause__ = error
        return unreadable

    def _explain(self, text: str) -> LLMError:
        status = self.status or 0
        body: JSON = text
        with suppress(ValueError):
            body = mend_json(parse_json(text))
        if 300 <= status < 400:
            target = self._headers.get("location", "nowhere").partition("?")[0]
            advice = "redirects are not followed, so set base_url to the final address"
            return ProviderResponseError(f"the server redirects to {target} (HTTP {status}); {advice}", body=body)
        first = body[0] if isinstance(body, list) and body else body
        if status >= 400 or (isinstance(first, dict) and (first.get("error") or isinstance(first.get("message"), str))):
            return self._classified(body)
        shown = redact(text, self.secrets).strip()[:200]
        problem = f"the server sent a document, not a stream of {self._protocol.id} events; check base_url"
        return InvalidProviderOutputError(f"{problem}. It starts: {shown!r}", body=body)

    def _classified(self, body: JSON) -> LLMError:
        body = redact(body, self.secrets)
        error = self._protocol.classify(ErrorResponse(self.status or 0, self._headers, body))
        error.body = body
        if (delay := server_delay(self._headers)) is not None:
            error.retry_after = delay
        error.retryable = _SHOULD_RETRY.get(self._headers.get("x-should-retry", ""), error.retryable)
        return error

    def _fail(self, error: LLMError) -> None:
        error.stage = error.stage or ("response" if self._no_stream else "stream")
        error.status, error.request_id = self.status, self.request_id
        self.failure, self.done = error, True
        self._framer = self._protocol.framing()  # The old one may hold 64 MiB, for as long as the error is kept.
