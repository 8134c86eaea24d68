"""Telling a state of one of its steps: that it begins, what came of it, or what a person decided."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llmcore.errors import BudgetExceededError, LLMError, ToolExecutionError, bad_argument
from llmcore.values import JSONObject, ToolExecution, ToolResult, TurnResult
from llmcore.values.copying import evolve

from .answers import after_ask
from .listing import approval_key, call_step_key, definition_of, keyed_call
from .receipts import receipt_for, spend_in
from .rounds import CallRecord
from .safeguards import joined
from .steps import (
    AgentOutcome,
    ApproveStep,
    AskModelStep,
    CallToolStep,
    Step,
    ToolOutcome,
    TurnOutcome,
    checked_input,
    error_outcome,
    tool_outcome,
)
from .stop import require_functions
from .sub_agents import with_native_of
from .transitions import (
    answered,
    changed_under,
    charged,
    charged_in_vain,
    charged_once,
    failed,
    settled,
    with_record,
    with_sub_agent,
)
from .words import interrupted

if TYPE_CHECKING:
    from .state import RunState

_ANSWERS = (ToolOutcome, ToolResult, ToolExecution, LLMError)
_OUTCOMES: dict[str, tuple[type, ...]] = {
    "ask-model": (TurnOutcome, TurnResult, LLMError),
    "call-tool": (*_ANSWERS, AgentOutcome),
    "approve": _ANSWERS,
}


def advance(state: "RunState", step: Step, outcome: Any) -> "RunState":
    _check_step(step)
    if not isinstance(outcome, kinds := _OUTCOMES[step.type]):
        names = ", ".join(kind.__name__ for kind in kinds)
        raise bad_argument(f"the outcome of a step of type {step.type!r} is one of {names}; not {outcome!r:.80}")
    if not isinstance(
        step, ApproveStep
    ):  # Whoever answers that may not have them. The next turn is judged on resuming.
        require_functions(state.stop_when)
    if not isinstance(step, AskModelStep):
        return changed_under(state, step.terms.parents, lambda run: _after_call(run, step, outcome))
    answer: Any = TurnOutcome(outcome, passed_over=step.passed_over) if isinstance(outcome, TurnResult) else outcome
    return changed_under(state, step.terms.parents, lambda run: after_ask(run, step, answer))


def begin(state: "RunState", step: Step, *, begun: bool = True) -> "RunState":
    """Only a call needs it. A turn may be taken twice, and an approval has no effect of its own."""
    _check_step(step)
    if not isinstance(step, CallToolStep):
        return state

    def mark(run: "RunState", position: int, record: CallRecord) -> "RunState":
        return run if record.begun == begun else with_record(run, position, begun=begun, failed=False)

    return _with_open_call(state, step, mark)


def approve(state: "RunState", step: Step, input: JSONObject | None) -> "RunState":
    _check_step(step)
    if isinstance(step, AskModelStep) or (isinstance(step, ApproveStep) and step.waits_for == "result"):
        raise bad_argument(f"the step {step.key} has no tool to run here; give its outcome to advance instead")
    call = step.call

    def allow(run: "RunState", position: int, record: CallRecord) -> "RunState":
        if record.begun:
            return run
        if call.mark == "provider-runs":
            if input is not None:
                raise bad_argument("the provider makes this call, with the model's arguments; approve it without input")
            return settled(answered(run, position, ToolOutcome(ToolResult(call.id, call.name, {"approved": True}))))
        if input is None:
            return with_record(run, position, standing="approved")
        edited = checked_input(definition_of(run, call), input)
        return with_record(run, position, standing="approved", input=edited, run=None)

    return _with_open_call(state, step, allow)


def refuse(state: "RunState", step: Step, reason: str) -> "RunState":
    _check_step(step)
    if isinstance(step, AskModelStep):
        raise bad_argument("only a tool call can be refused, not an ask-model step")
    if not (isinstance(reason, str) and reason.strip()):
        raise bad_argument("reason must be text that tells the model why")
    call = step.call

    def deny(run: "RunState", position: int, record: CallRecord) -> "RunState":
        outcome = interrupted(call) if record.begun or record.failed else error_outcome(call, reason, "refused")
        return settled(answered(run, position, outcome))

    return _with_open_call(state, step, deny)


def _with_open_call(
    state: "RunState", step: CallToolStep | ApproveStep, change: "Callable[[RunState, int, CallRecord], RunState]"
) -> "RunState":
    def if_open(run: "RunState") -> "RunState":
        position = _position_of(run, step)
        return run if position is None else change(run, position, run._rounds[-1].records[position])

    return changed_under(state, step.terms.parents, if_open)


def _position_of(state: "RunState", step: CallToolStep | ApproveStep) -> int | None:
    # Not only `steps`: a call that was running when another one failed has still happened.
    if not (round := state._open) or step.turn != len(state._rounds) or step.key in state._failed_steps:
        return None
    for position, _ in round.unanswered:
        # Two runs can give one key to calls that were stored without their own.
        if call_step_key(state, position) == step.key and (step.call.key or step.call == round.calls[position]):
            return position
    return None


def _after_call(state: "RunState", step: CallToolStep | ApproveStep, given: Any) -> "RunState":
    position = _position_of(state, step)
    if isinstance(given, AgentOutcome):
        if position is None:
            return _steered_too_late(state, step, given)
        return _after_sub_agent_step(state, position, given)
    if position is None:
        return _too_late(state, step, given) if isinstance(given, ToolOutcome | ToolExecution | LLMError) else state
    if not isinstance(given, LLMError):
        outcome = tool_outcome(step.call, given)
        if outcome.safeguards:
            state = evolve(state, safeguards=joined(state._safeguards, outcome.safeguards))
            outcome = evolve(outcome, safeguards=())
        return settled(answered(state, position, outcome))
    if (receipt := receipt_for(step, given)) in state._receipts:
        return state
    state = evolve(state, receipts=(*state._receipts, receipt))
    if run := state._rounds[-1].records[position].run:  # Its `between_turns` failed, and it pays for that.
        run = charged_in_vain(run, spend_in(given))
        return failed(with_record(state, position, run=run, begun=True), given, step.key)
    state = charged(state, spend_in(given))
    # The error has the call's answer if the tool's function had returned, and then the call must not run again.
    for done in given.progress.tool_executions if given.progress else ():
        if done.call.id == step.call.id:
            return failed(settled(answered(state, position, tool_outcome(step.call, done))), given)
    return failed(with_record(state, position, begun=_may_have_returned(step, given)), given, step.key)


def _may_have_returned(step: CallToolStep | ApproveStep, error: LLMError) -> bool:
    """A deadline or a lost worker does not say how far the tool's function got."""
    has_raised = isinstance(error, ToolExecutionError) or (
        isinstance(error, BudgetExceededError) and error.stage == "tool"
    )
    if isinstance(step, ApproveStep) or has_raised:
        return False
    return step.begun or error.stage != "options"


def _after_sub_agent_step(state: "RunState", position: int, outcome: AgentOutcome) -> "RunState":
    record = state._rounds[-1].records[position]
    if record.is_delegated or (run := outcome.run or record.run) is None:
        return state
    if record.run is None:
        return settled(with_sub_agent(state, position, with_native_of(state._request, run), steered=False))
    return settled(with_sub_agent(state, position, run, steered=True))


def _steered_too_late(state: "RunState", step: CallToolStep | ApproveStep, outcome: AgentOutcome) -> "RunState":
    """A limit stopped the sub-agent during its `between_turns`. What that spent still counts."""
    before, after = step.run if isinstance(step, CallToolStep) else None, outcome.run
    if before is None or after is None:
        return state
    return changed_under(state, [step.call], lambda run: after if run == before else run)


def _too_late(
    state: "RunState", step: CallToolStep | ApproveStep, given: ToolOutcome | ToolExecution | LLMError
) -> "RunState":
    if (record := _record_of(state, step)) is None:
        return state
    outcome = given if isinstance(given, LLMError) else tool_outcome(step.call, given)
    return state if outcome == record.outcome else charged_once(state, step, outcome)


def _record_of(state: "RunState", step: CallToolStep | ApproveStep) -> CallRecord | None:
    """The record of the step's call, answered or not. `None` if the step is another run's."""
    for round in state._rounds[step.turn - 1 : step.turn]:
        for position, record in enumerate(round.records):
            if step.key in (keyed_call(state, step.turn, position).key, approval_key(state, step.turn, position)):
                return record
    return None


def _check_step(step: object) -> None:
    if not isinstance(step, AskModelStep | CallToolStep | ApproveStep):
        raise bad_argument(f"step must be one of state.steps, not {step!r:.80}")
