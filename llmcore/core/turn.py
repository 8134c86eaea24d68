"""The turn machine: one answer from a provider, through retries and fallbacks."""

import itertools
import logging

import attrs

from llmcore.errors import HookError, LLMError, QuotaExceededError
from llmcore.values import PreparedRequest

from .call import Call, Route
from .effects import Backoff, Exchange, Machine, TakeTurn
from .fold import TurnFold
from .hooks import through_hooks
from .ledger import Ledger
from .pipeline import Outbound, prepare_turn
from .reader import ResponseReader
from .retry import delay_before_retry

logger = logging.getLogger("llmcore")


def single_turn(call: Call, ledger: Ledger) -> Machine[None]:
    """The whole of `stream_turn`."""
    yield TakeTurn(turn(call, ledger))


def preview(call: Call, ledger: Ledger) -> Machine[PreparedRequest]:
    """The whole of `prepare`."""
    return (yield from _prepared(call, ledger, ledger.route)).redacted()


def turn(call: Call, ledger: Ledger) -> Machine[None]:
    """Take the next turn. A fallback that takes over keeps the later turns too, and with them its prompt cache."""
    position = next(position for position, route in enumerate(call.routes) if route is ledger.route)
    outbound = yield from _prepared(call, ledger, ledger.route)
    failure = yield from _attempts(call, ledger, outbound)
    for route in call.routes[position + 1 :]:
        if failure is None:
            return
        failure = yield from _take_over(call, ledger, route, failure)
    if failure:
        raise failure


def reported(error: LLMError, ledger: Ledger) -> Machine[LLMError]:
    """The error that the caller gets: with its place in the call, and after the error hooks."""
    try:
        error = yield from through_hooks("error", ledger.route.model.hooks, ledger.annotate(error), ledger.context)
    except HookError as failed_hook:
        failed_hook.add_note(f"The hook was given {error!r}.")
        error = failed_hook
    return ledger.annotate(error)


def _take_over(call: Call, ledger: Ledger, route: Route, failure: LLMError) -> Machine[LLMError | None]:
    """Try a fallback. One that cannot even send the request is passed over, so that it hides nothing."""
    before = ledger.route, ledger.context
    failed = f"{failure.provider}:{failure.model} failed with {type(failure).__name__}"
    logger.warning("%s; falling back to %s", failed, route.model)
    try:
        own = yield from _attempts(call, ledger, (yield from _prepared(call, ledger, route)))
    except LLMError as error:
        if error.stage not in ("prepare", "credentials"):
            error.add_note(f"Before that, {failed}.")
            raise
        logger.warning("%s could not take over: %s", route.model, type(error).__name__)
        failure.add_note(f"The fallback {route.model} could not take over: {error}")
        ledger.enter(*before)
        return failure
    if own:
        own.add_note(f"Before that, {failed}.")
    return own


def _prepared(call: Call, ledger: Ledger, route: Route) -> Machine[Outbound]:
    request = route.request
    if ledger.turns:
        # A tool that is forced on every turn would never let the model answer.
        choice = None if request.forces_tool else request.tool_choice
        request = attrs.evolve(request, messages=ledger.messages, tool_choice=choice)
    ledger.enter(route, route.context(len(ledger.turns) + 1, request))
    return (yield from prepare_turn(route.model, ledger.context, call.decoder, ledger.trace))


def _attempts(call: Call, ledger: Ledger, outbound: Outbound) -> Machine[LLMError | None]:
    """Try one model. Returns the failure if another model may take over, and raises any other."""
    attempts = itertools.count(1)
    while True:
        reader = ResponseReader(outbound)
        ledger.fold = TurnFold(reader)
        try:
            yield Exchange(reader, attempt := next(attempts))
        except LLMError as error:
            if reader.started or not (error.retryable or isinstance(error, QuotaExceededError)):
                raise
            failure = ledger.annotate(error)
        else:
            return None
        delay = delay_before_retry(call.retry, attempt, failure)
        if delay is None or not (yield Backoff(delay, failure)):
            return failure
