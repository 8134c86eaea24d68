"""Reading an answer that came some other way than as the response to a call."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, overload

import attrs
from typing_extensions import TypeForm, TypeVar

from llmcore.agents.resolving import resolve_turn
from llmcore.errors import LLMError, UnsupportedCapabilityError, bad_argument, checking_arguments
from llmcore.preparing.http import endpoint
from llmcore.preparing.pipeline import Outbound, addressed, drafted, sealed
from llmcore.provider import Model
from llmcore.reading.fold import TurnFold
from llmcore.reading.reader import ResponseReader
from llmcore.tools import Output
from llmcore.values import JSON, FinishEvent, JSONObject, Message, OutputSchema, Request, ToolCallEvent, TurnResult

from .turn_record import TurnRecord

T = TypeVar("T", default=Any)

_STAND_IN = Request(messages=[Message.user("?")])


@overload
def read_turn(
    model: Model,
    body: str | bytes | JSON,
    *,
    request: Request | None = None,
    output: Output[T] | JSONObject | OutputSchema | None = None,
) -> TurnResult[T]: ...
@overload
def read_turn(
    model: Model, body: str | bytes | JSON, *, request: Request | None = None, output: TypeForm[T]
) -> TurnResult[T]: ...
def read_turn(
    model: Model, body: str | bytes | JSON, *, request: Request | None = None, output: object = None
) -> TurnResult[Any]:
    """Read a provider's whole answer, such as one from a batch, as `generate_turn` would have.

    It is a plain function: it does no I/O, needs no key and runs no hooks.

    Args:
        model: The model that answered. It says which protocol the answer is in, and what it cost.
        body: The answer as the provider sent it: text, bytes or parsed JSON.
        request: What was asked. With it, a call to a tool that was not offered is marked, and reasoning that is
            valid only after this history is recorded as such. Without it, a tool's name that was respelled for the
            provider is not restored, and a call to OpenAI's `custom`, `shell` or `apply_patch` counts as hosted.
        output: The type or JSON Schema that was asked for.

    Returns:
        The turn.

    Raises:
        InvalidProviderOutputError: `body` is no answer on the model's protocol, or its output breaks the schema.
        LLMError: `body` is the provider's report of a failure, which gets its usual class.
    """
    record = TurnRecord(*resolve_turn(model, None, _STAND_IN if request is None else request, {"output": output}))
    try:
        outbound = _as_if_sent(record)
        return _read(_without_request(outbound) if request is None else outbound, _content(body), record.validate)
    except LLMError as error:
        record.locate(error)
        raise


def _as_if_sent(record: TurnRecord) -> Outbound:
    """The turn as the pipeline leaves it, since that says how output was asked for and which patches apply."""
    model = attrs.evolve(record.route.model, stream=False)
    if model.protocol.whole is None:
        raise UnsupportedCapabilityError(f"the protocol {model.protocol.id} has no whole answers", stage="options")
    try:
        endpoint(model, record.context)
    except LLMError:  # An address can bear on the price, but nothing is sent, so the deployment need not have one.
        model = attrs.evolve(model, provider=model.provider.with_(base_url="http://unsent.invalid"))
    draft = drafted(model, record.context, record.context.request, record.decoder, record.trace)
    return sealed(draft, addressed(draft, draft.body))


def _without_request(outbound: Outbound) -> Outbound:
    unknown = attrs.evolve(outbound.context.request, messages=())
    return attrs.evolve(
        outbound, context=attrs.evolve(outbound.context, request=unknown, original=unknown), offered=None
    )


def _content(body: object) -> bytes:
    with checking_arguments():
        if isinstance(body, dict | list):
            body = json.dumps(body)
    if not isinstance(body, str | bytes | bytearray) or not body.strip():
        raise bad_argument(f"body must be an answer, as text, bytes or JSON, not {body!r:.80}")
    return body.encode(errors="backslashreplace") if isinstance(body, str) else bytes(body)


def _read(outbound: Outbound, content: bytes, validate: Callable[[Any], object] | None) -> TurnResult[Any]:
    reader = ResponseReader(outbound)
    reader.start(200, {"content-type": "application/json"})
    events = reader.feed(content) + reader.close()
    if reader.failure:
        raise reader.failure
    fold = TurnFold(reader)
    *content_events, finish = events
    digest = hashlib.sha256(content).hexdigest()[:24]  # Reading one answer twice must not make its calls new ones.
    for number, event in enumerate(content_events):
        if isinstance(event, ToolCallEvent):
            event = ToolCallEvent(attrs.evolve(event.call, key=outbound.call_key(f"{digest}-{number}")))
        fold.add(event)
    assert isinstance(finish, FinishEvent)
    return fold.with_output(fold.result(finish), validate)
