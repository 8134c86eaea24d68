"""Changing a run from outside: new messages, other options, and going on after an error."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve

from llmcore.errors import bad_argument
from llmcore.keywords import refuse_unknown, sequence_of
from llmcore.values import JSONObject, Message, Request
from llmcore.values.results import Unstored

from .answers import owes_output
from .listing import call_step_key
from .rounds import CallRecord
from .safeguards import joined
from .steps import error_outcome, step_key
from .stop import as_stop_when
from .sub_agents import with_native_of
from .transitions import answered, judged, settled, with_record, with_sub_agent, with_sub_agents
from .words import FAILED, correction, stopped_short

if TYPE_CHECKING:
    from .state import RunState


def extend(state: "RunState", messages: Sequence[Message]) -> "RunState":
    if not (added := sequence_of(Message, "extend", messages)):
        return going_on(state)
    if said := [message for message in added if message.role == "user"]:
        state = _asked_anew(state, said[-1])
    if state._open:
        return going_on(evolve(state, queued=state._queued + added))
    return going_on(evolve(state, request=state._request.extend(*added), stopped=None), judge=bool(state._stopped))


def replace(state: "RunState", output: object, options: Mapping[str, Any]) -> "RunState":
    from .request_options import START_OPTIONS, check_concurrency, nonempty, resolve_request

    refuse_unknown("option", options, START_OPTIONS)
    before = state._request
    base = before if options.get("tools") is None else evolve(before, tools=())
    request = nonempty(resolve_request(None, base, {**options, "output": output}))
    is_rewritten = request.messages != before.messages
    if state._open and (is_rewritten or request.id != before.id):
        raise bad_argument("messages and id cannot be replaced while calls are open; answer or refuse them first")

    changed = evolve(state, request=request)
    if (concurrency := options.get("tool_concurrency")) is not None:
        changed = evolve(changed, tool_concurrency=check_concurrency(concurrency))
    if (condition := options.get("stop_when")) is not None:
        changed = evolve(changed, stop_when=as_stop_when(condition))
    if output is not None:
        changed = _with_output(changed, output, before)
    if request.native != before.native:
        changed = _with_native_passed_down(changed, before)
    if is_rewritten:
        changed = _rewritten(changed, before)
    has_other_limits = changed.stop_when != state.stop_when
    if has_other_limits and changed._stopped != "completed":
        changed = evolve(changed, stopped=None)
    return going_on(changed, judge=has_other_limits or changed._stopped != state._stopped)


def going_on(state: "RunState", *, judge: bool = False) -> "RunState":
    """Clear the error, and ask the limits if that, or the change that was just made, calls for a turn."""
    if state._open:
        return settled(_with_failures_told(_cleared(state)) if state._queued else _cleared(state))
    error, cleared = state.error, _cleared(state)
    if cleared._stopped or not (judge or error):
        return cleared
    if error and owes_output(cleared):
        complaint = error.message if error.stage == "output" else "it could not be checked"
        cleared = evolve(cleared, request=cleared._request.extend(correction(complaint)))
    cleared = judged(cleared)
    # A run whose last allowed turn failed has not succeeded.
    return state if state._failed_steps and cleared._stopped == "max-turns" else cleared


def retried(state: "RunState") -> "RunState":
    """Failed turns end a policy's loop. They do not keep a caller from trying again."""
    state = going_on(state)
    return going_on(evolve(state, failed_turns=0)) if state.error else state


def _asked_anew(state: "RunState", said: Message) -> "RunState":
    is_in_a_journal = state._prompt is not None or state.revision is not None
    return evolve(state, asked_at=len(state._rounds), failed_turns=0, prompt=said if is_in_a_journal else None)


def _last_said(history: Sequence[Message]) -> Message:
    """A change of instruction is no part of the exchange."""
    return next((message for message in reversed(history) if message.role != "system"), history[-1])


def _rewritten(state: "RunState", before: Request) -> "RunState":
    """A run is completed only while its history ends in an answer."""
    last = _last_said(state._request.messages)
    # A turn that is under way now answers another history.
    state = evolve(state, receipts=(*state._receipts, f"{step_key(state.id, len(state._rounds) + 1, 'ask')}#rewritten"))
    if last.role == "user" and last != _last_said(before.messages):
        state = _asked_anew(state, last)
    return state if last.role == "assistant" else evolve(state, stopped=None)


def _with_output(state: "RunState", output: object, before: Request) -> "RunState":
    from llmcore.tools.output import Output, is_revision_of

    now, kept = state._request.output, state._safeguards
    if now and before.output and not is_revision_of(before.output, now):  # Its validator was for another type.
        kept = tuple(name for name in kept if name != "validate")
    if isinstance(output, Output) and output.validate:
        kept = joined(kept, ["validate"])
    return evolve(state, safeguards=kept, _new_output=Unstored(output))


def _with_native_passed_down(state: "RunState", before: Request) -> "RunState":
    """A change to a run's `provider=` options reaches the sub-agents that are already under way too."""

    def changed(_: object, run: "RunState") -> "RunState":
        own = evolve(run._request, native=_unlike(run._request.native, before.native))
        return _with_native_passed_down(with_native_of(state._request, evolve(run, request=own)), run._request)

    return with_sub_agents(state, changed)


def _unlike(options: JSONObject, others: JSONObject) -> JSONObject:
    """Those that the others do not have, at any depth."""
    differing = {name: value for name, value in options.items() if others.get(name) != value}
    nested = [
        name for name in differing if isinstance(differing[name], Mapping) and isinstance(others.get(name), Mapping)
    ]
    return differing | {name: _unlike(options[name], others[name]) for name in nested}


def _cleared(state: "RunState") -> "RunState":
    """Each call that failed is due again, and remembers that it failed."""
    if not state.error:
        return state
    cleared = evolve(state, error=None, failed_steps=())
    for position, record in state._rounds[-1].unanswered if state._rounds else ():
        if record.run and record.run.error:
            cleared = with_sub_agent(cleared, position, retried(record.run), steered=False)
            cleared = with_record(cleared, position, failed=True)
        elif call_step_key(state, position) in state._failed_steps:
            cleared = with_record(cleared, position, failed=True)
    return cleared


def _with_failures_told(state: "RunState") -> "RunState":
    """A new message may say not to try again, so the model is told of each failed call, and decides."""
    round = state._rounds[-1]
    for position, record in round.unanswered:
        call = round.calls[position]
        if record.run and _has_failed(record):
            state = answered(state, position, stopped_short(call, "it failed"))
        elif record.failed:
            state = answered(state, position, error_outcome(call, FAILED, "interrupted"))
    return state


def _has_failed(record: CallRecord) -> bool:
    """Whether the call has failed, or an open one at any depth under it."""
    below = record.run._open if record.run else None
    return record.failed or (below is not None and any(_has_failed(each) for _, each in below.unanswered))
