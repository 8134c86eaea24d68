"""The entry points for those who drive a run themselves."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import attrs

from llmcore.agents.agent import Agent, safeguards_of
from llmcore.agents.call_options import StepOptions
from llmcore.agents.resolving import as_state, resolve_step
from llmcore.agents.steering import BetweenTurns, Switch
from llmcore.agents.team import agent_for
from llmcore.environment import current_environment
from llmcore.errors import LLMError, bad_argument
from llmcore.provider import Model
from llmcore.runs import AgentOutcome, AskModelStep, CallToolStep, RunState, Step, ToolOutcome, TurnOutcome
from llmcore.runs.driving import with_policies
from llmcore.runs.rounds import with_inputs
from llmcore.runs.steps import execution_of, without_idle_patches
from llmcore.runs.stop import UNLIMITED
from llmcore.tools import Tools
from llmcore.values import Progress, Request, RunEvent, ToolFinishEvent, ToolStartEvent, TurnFinishEvent, TurnStartEvent

from .asking import ask_model, bound_ask
from .calls.binding import SubAgentStep, bound_call
from .calls.tool_run import ToolRun, announce_unrun, step_tasks
from .outlet import outlet_under
from .run import Run
from .steering import Steering
from .streams import StepStream
from .telemetry import telemetry_for
from .turn import turn_for
from .work import Work


async def perform(
    step: Step,
    model: Model | Agent[Any],
    *,
    tools: Tools | None = None,
    output: object = None,
    on_event: Callable[[RunEvent], object] | None = None,
    **options: Unpack[StepOptions],
) -> TurnOutcome | ToolOutcome | AgentOutcome:
    """Do one step of a `RunState`, and return the outcome to give to its `advance`.

    Cancellation closes the connection or cancels the tool. The step is then still outstanding.

    Args:
        step: An `ask-model` or `call-tool` step. A call that is `begun` is answered as interrupted, and does not run,
            unless its tool is `idempotent`.
        model: The run's first model or agent. The step knows if a fallback, a hand-off or a sub-agent is to do it.
        tools: The handlers. Only those that the run offered can run, so one set may serve many runs. Pass them for an
            `ask-model` step too if a tool's `approval` is a function; without it, every call to that tool waits.
        output: The output's type, or its `Output`. Without it the output is plain JSON, checked against its schema.
        on_event: Called, sync or async, with each `RunEvent` of this step.
        **options: The options that stay in this process, such as `retry`, `fallbacks`, `hooks` and `timeout`.

    Returns:
        What is new, never the history. `llmcore.schema` can store it.

    Raises:
        ToolBindingError: The step's tool has no handler, or one that does not fit.
        InvalidRequestError: One of the run's safeguards is missing.
        LLMError: The step failed. Try it again if the error is `retryable`, or give the error to `advance`.
    """
    agent = resolve_step(model, {**options, "tools": tools, "output": output})
    if not (on_event is None or callable(on_event)):
        raise bad_argument(f"on_event takes a function, not {on_event!r:.80}")
    environment = current_environment()
    if isinstance(step, AskModelStep):
        stream = StepStream(_AskModel(*bound_ask(agent_for(agent, step), step)))
    elif isinstance(step, CallToolStep):
        stream = StepStream(_CallTool(agent_for(agent, step), step))
    else:
        advice = "an approve step is settled by state.approve, state.refuse or state.advance"
        raise bad_argument(f"cannot perform {step!r:.80}; {advice}")
    async with stream:
        if on_event:
            async for event in stream:
                await environment.settle(on_event(event))
        return await stream.collect()


async def steer(
    state: RunState[Any],
    model: Model | Agent[Any],
    between_turns: BetweenTurns | Sequence[BetweenTurns] | None = None,
    **options: Unpack[StepOptions],
) -> Switch | None:
    """Apply `between_turns` as `generate` would, for a loop of your own. Call it whenever the state has changed.

    It does nothing while calls are open. What the functions spend on model calls goes into the state's totals.

    Args:
        state: The run's state.
        model: The run's first model or agent.
        between_turns: A function such as `Compact()`, or a sequence of them. By default, the agent's.
        **options: As for `perform`.

    Returns:
        `None` if nothing changed. Otherwise the new state, with the model and the handlers that a function switched to.

    Raises:
        HookError: A function failed. Its `progress.state` has what had been spent.
    """
    agent = resolve_step(model, {**options, "between_turns": between_turns}, also=["between_turns"])
    steering = Steering(agent, state := as_state("state", state))
    steering.state = with_policies(state, safeguards_of(steering.agent))
    run = Run(agent, steering.state)

    async def apply() -> None:
        try:
            await steering.run()
        finally:
            run.state = steering.state

    await run.quietly(apply)
    if not steering.has_changed:
        return None
    return Switch(steering.state, steering.switched_to, list(steering.agent.tools.values()))


class _Step(Work):
    """Its outcome and its errors hold only what is new."""

    def annotate(self, error: LLMError) -> LLMError:
        super().annotate(error).patch_trace = tuple(patch for patch in error.patch_trace if patch.changed)
        return error


class _AskModel(_Step):
    async def do(self) -> None:
        record, step = self.record, self.record.step
        outlet = outlet_under(self.outlet, step.terms.parents)
        if step.terms.allowance != UNLIMITED:
            record.is_used_up = lambda: step.terms.allowance.less(record.tally).is_used_up
        outlet.put([TurnStartEvent(step.turn)])
        await ask_model(turn_for(record, outlet, self.timeout), record)
        outlet.put([TurnFinishEvent(step.turn, with_inputs(self.result().turn, record.inputs))])

    def result(self) -> Any:
        return self.record.result and self.record.outcome()

    def progress(self) -> Progress:
        progress = self.record.own_progress()
        return attrs.evolve(progress, turns=map(without_idle_patches, progress.turns))


class _CallTool(_Step):
    def __init__(self, agent: Agent, step: CallToolStep) -> None:
        super().__init__(agent, AskModelStep(turn=step.turn, key=step.key, request=Request()))
        self._step, self._running = step, bound_call(agent, step, self._is_used_up)
        self._outcome: ToolOutcome | AgentOutcome | LLMError | None = None

    async def do(self) -> None:
        step, running, telemetry = self._step, self._running, telemetry_for(current_environment())
        outlet = outlet_under(self.outlet, step.terms.parents)
        if isinstance(running, ToolOutcome):
            self._outcome = running
            return announce_unrun([execution_of(step.call, step.turn, running)], telemetry, outlet)
        if not isinstance(running, SubAgentStep):
            outlet.put([ToolStartEvent(step.turn, step.call)])
        async with step_tasks(()) as nursery:
            await running.perform(telemetry, outlet, nursery)
        self._outcome = running.outcome
        if isinstance(self._outcome, LLMError):
            raise self._outcome
        if isinstance(self._outcome, ToolOutcome):
            wrappers = [name for name in safeguards_of(self.record.agent) if name == "around_tool"]
            self._outcome = attrs.evolve(self._outcome, safeguards=tuple(wrappers))
            outlet.put([ToolFinishEvent(step.turn, execution_of(step.call, step.turn, self._outcome))])
        return None

    def result(self) -> Any:
        return self._outcome

    def progress(self) -> Progress:
        if isinstance(self._running, ToolOutcome):
            return Progress()
        paid = self._outcome.progress if isinstance(self._outcome, LLMError) else None
        if paid and paid.tool_executions:
            return paid
        return Progress(interrupted_calls=[self._step.call], extra=self._running.meter.total())

    def _is_used_up(self) -> bool:
        assert isinstance(self._running, ToolRun)
        return self._step.terms.allowance.less(self._running.meter.tally).is_used_up
