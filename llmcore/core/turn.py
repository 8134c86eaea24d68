"""The turn machine: one answer from a provider, through retries and fallbacks."""

import itertools
import logging

import attrs

from llmcore.errors import HookError, LLMError, QuotaExceededError, UnsupportedCapabilityError
from llmcore.values import PreparedRequest

from .call import Call, Route
from .effects import Backoff, Exchange, Machine, TakeTurn
from .fold import TurnFold
from .hooks import through_hooks
from .ledger import Ledger
from .pipeline import Outbound, prepare_turn
from .reader import ResponseReader
from .retry import delay_before_retry, is_transient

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
        failed = f"{failure.provider}:{failure.model} failed with {type(failure).__name__}"
        try:
            outbound = yield from _prepared(call, ledger, route)
        except UnsupportedCapabilityError as unfit:
            failure.add_note(f"A fallback could not take over: {unfit}")
            continue
        logger.warning("%s; falling back to %s", failed, route.model)
        if failure := (yield from _attempts(call, ledger, outbound)):
            failure.add_note(f"Before that, {failed}.")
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


def _prepared(call: Call, ledger: Ledger, route: Route) -> Machine[Outbound]:
    request = route.request
    if ledger.turns:
        # A tool that is forced on every turn would never let the model answer.
        choice = None if request.forces_tool else request.tool_choice
        request = attrs.evolve(request, messages=ledger.messages, tool_choice=choice)
    ledger.enter(route, route.context(len(ledger.turns) + 1, request))
    return (yield from prepare_turn(route, ledger.context, call.decoder, ledger.trace))


def _attempts(call: Call, ledger: Ledger, outbound: Outbound) -> Machine[LLMError | None]:
    """Try one model. Returns the failure if another model may take over, and raises any other."""
    attempts = itertools.count(1)
    while True:
        reader = ResponseReader(outbound)
        ledger.fold = TurnFold(reader)
        try:
            yield Exchange(reader, attempt := next(attempts))
        except LLMError as error:
            if reader.started or not (is_transient(error) or isinstance(error, QuotaExceededError)):
                raise
            failure = ledger.annotate(error)
        else:
            return None
        delay = delay_before_retry(call.retry, attempt, failure)
        if delay is None or not (yield Backoff(delay, failure)):
            return failure
