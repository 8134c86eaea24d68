"""The activities. The model, the handlers and the keys stay in the worker; only values go through Temporal."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Unpack

from attrs import evolve, field, frozen
from temporalio import activity

from llmcore import aio, schema
from llmcore.agents.agent import Agent, safeguards_of
from llmcore.agents.call_options import STEP_OPTIONS, StepOptions, check_names
from llmcore.agents.steering import BetweenTurns
from llmcore.agents.team import in_charge
from llmcore.errors import BudgetExceededError, LLMError, ToolExecutionError, bad_argument
from llmcore.provider import Model
from llmcore.runs import AgentOutcome, AskModelStep, CallToolStep, RunState, StopWhen, ToolOutcome, TurnOutcome
from llmcore.runs.driving import in_charge_of, with_choice, with_policies
from llmcore.runs.news import under
from llmcore.runs.receipts import spend_in
from llmcore.runs.stop import Allowance
from llmcore.tools import Tools
from llmcore.values import Message, Progress, Request, RestartEvent, RunEvent, RunFinishEvent, RunTurnEvent
from llmcore.values.usage import sum_spends, tally_of

from .attempts import Attempt, attempting
from .contract import PERFORM, PUBLISH, START, STEER, UNSTEERED, StepEvent, as_failure, refuse_functions
from .driver import with_model_named
from .handle import RunHandle
from .staff import AgentFor, Staff


def activities(
    model: Model | Agent[Any] | AgentFor,
    *,
    tools: Tools | None = None,
    output: object = None,
    on_event: Callable[[StepEvent], object] | None = None,
    between_turns: BetweenTurns | Sequence[BetweenTurns] | None = None,
    models: Mapping[str, Model] | None = None,
    **options: Unpack[StepOptions],
) -> list[Callable[..., Any]]:
    """The activities that `drive` and `converse` need. Give every `Worker` of a task queue the same arguments.

    Args:
        model: An `Agent`, a model, or a function from a run's `id` and `metadata` to one. The function, sync or async,
            is called for every step, on the worker's event loop. If it raises anything but an `LLMError`, Temporal
            tries the step again.
        tools: Further handlers. A run can call only those that it offered.
        output: The output's type, or its `Output`, if the runs have one. Without it only the schema is checked.
        on_event: Called, sync or async, with each `StepEvent`. Its exceptions are logged, and the step goes on.
        between_turns: A function such as `Compact()`, or a sequence of them. It runs in an activity of its own, and
            again if a change arrives meanwhile. It may `Switch` only to the agent's `handoffs` and tools.
        models: Further models that a `between_turns` may `Switch` to, by name.
        **options: As for `llmcore.perform`. A turn makes one attempt unless you set `retry`, since Temporal retries.

    Raises:
        InvalidRequestError: An argument is wrong.
        ToolBindingError: A function cannot be made into a tool.
    """
    if not (on_event is None or callable(on_event)):
        raise bad_argument(f"on_event takes a function, not {on_event!r:.80}")
    given = {**options, "tools": tools, "output": output, "between_turns": between_turns}
    worker = _Activities(Staff(model, {} if models is None else models, given), on_event)
    check_names(options, STEP_OPTIONS)
    return [worker.perform, worker.steer, worker.publish, worker.start]


@frozen
class _Activities:
    """Only activities from before 0.3 have a `model_name`, and only those lack a `run`."""

    staff: Staff
    on_event: Callable[[StepEvent], object] | None

    @activity.defn(name=PERFORM)
    async def perform(
        self, step: AskModelStep | CallToolStep, model_name: str | None, earlier: int, run: Request | None = None
    ) -> TurnOutcome | ToolOutcome | AgentOutcome:
        """`earlier` counts the attempts of the step's earlier activities."""
        number = earlier + activity.info().attempt
        # Before 0.3, a worker left no word that it had begun.
        async with attempting(begun=run is None and activity.info().attempt > 1) as attempt:
            was_begun, allowance = attempt.begun, step.terms.allowance
            try:
                run = run or await _run_of_this_workflow()
                chosen, *below = step.terms.in_charge or [f"@{model_name}" if model_name else ""]
                agent, chosen = self.staff.following(await self.staff.agent_of(run), chosen)
                terms = evolve(step.terms, in_charge=(chosen, *below), allowance=_left(allowance, attempt))
                step = evolve(step, terms=terms)
                listen = _Listener(self.on_event, run.id, step.key, number)
                if isinstance(step, CallToolStep):
                    step = evolve(step, begun=step.begun or was_begun)
                    await attempt.begin()
                else:
                    if was_begun or earlier:
                        await listen(under(step.terms.parents, RunTurnEvent(step.turn, RestartEvent())))
                    attempt.begun = True
                return await _performed(step, agent, listen, attempt)
            except LLMError as error:
                if isinstance(error, ToolExecutionError) and error.retryable:  # The tool says that it may run again.
                    attempt.begun = was_begun
                _charge(error, attempt)
                # A call may be tried again with nothing left, since only its model calls are then refused.
                is_final = isinstance(step, AskModelStep) and _left(allowance, attempt).is_used_up
                raise as_failure(error, number, is_final=is_final) from error.__cause__

    @activity.defn(name=STEER)
    async def steer(self, state: RunState[Any], model_name: str | None) -> Any:
        """`UNSTEERED`, `None` if nothing changed, or the new state in a list."""
        state = with_model_named(state, model_name)
        async with attempting():
            try:
                first = await self.staff.agent_of(state.request)
                agent, chosen = self.staff.following(first, word := in_charge_of(state))
                guarded = with_policies(state, safeguards_of(in_charge(agent, chosen)))
                if "between_turns" not in guarded.safeguards:
                    return UNSTEERED
                if (switch := await aio.steer(with_choice(state, chosen), agent)) is None:
                    return None if guarded is state else [guarded, None]
                steered = self.staff.state_after(first, switch, word)
            except LLMError as error:
                spent, error.progress = error.progress and error.progress.state, None
                raise as_failure(error, spent and with_choice(spent, in_charge_of(state))) from error.__cause__
            await self._publish(state.id, steered.steerings[len(state.steerings) :])
            return [steered, None]

    @activity.defn(name=PUBLISH)
    async def publish(self, run_id: str | None, events: Sequence[RunEvent], ended: RunState[Any] | None) -> bool:
        """Whether anyone listens."""
        with suppress(BudgetExceededError):  # A stream would end in this error, with no `run-finish`.
            events = [RunFinishEvent(ended.result)] if ended else events
        async with attempting():
            await self._publish(run_id, events)
        return self.on_event is not None

    @activity.defn(name=START)
    async def start(
        self, request: Request, history: Sequence[Message], stop_when: StopWhen | None, concurrency: int | None
    ) -> RunState[Any]:
        """The first state of a conversation's next run. The request ends in the new message."""
        *before, said = *history, *request.messages
        async with attempting():
            try:
                agent, asked = await self.staff.agent_of(request), evolve(request, messages=before)
                state = agent.start(said, request=asked, stop_when=stop_when, tool_concurrency=concurrency)
                refuse_functions(state.stop_when)
                schema.encode(state)
            except LLMError as error:
                raise as_failure(error) from error.__cause__
        return state

    async def _publish(self, run_id: str | None, events: Sequence[RunEvent]) -> None:
        info = activity.info()
        listen = _Listener(self.on_event, run_id, f"{run_id}/{info.workflow_run_id}-{info.activity_id}", info.attempt)
        for event in events:
            await listen(event)


@frozen
class _Listener:
    on_event: Callable[[StepEvent], object] | None
    run_id: str | None
    key: str
    attempt: int
    workflow_id: str = field(factory=lambda: activity.info().workflow_id or "")

    async def __call__(self, event: RunEvent) -> None:  # As a coroutine it runs on the worker's loop.
        if self.on_event is None:
            return
        try:
            returned = self.on_event(StepEvent(self.workflow_id, self.key, self.attempt, event, self.run_id))
            if inspect.isawaitable(returned):
                await returned
        except Exception:  # A display that is down is no reason to pay for the step again.
            activity.logger.exception("on_event failed")


async def _performed(
    step: AskModelStep | CallToolStep, agent: Agent, listen: _Listener, attempt: Attempt
) -> TurnOutcome | ToolOutcome | AgentOutcome:
    outcome = await aio.perform(step, agent, on_event=listen.__call__ if listen.on_event else None)
    if attempt.spent and not isinstance(outcome, AgentOutcome):
        outcome = evolve(outcome, extra=sum_spends([attempt.spent, outcome.extra]))
    schema.encode(outcome)  # What cannot be stored must fail here, where it is not tried again.
    return outcome


def _left(allowance: Allowance, attempt: Attempt) -> Allowance:
    """A step's attempts share one allowance."""
    return allowance.less(tally_of([attempt.spent]))


def _charge(error: LLMError, attempt: Attempt) -> None:
    """Only a step's last attempt reaches the run, so each takes on what the earlier ones spent."""
    if attempt.spent:
        progress = error.progress or Progress()
        error.progress = evolve(progress, extra=sum_spends([attempt.spent, progress.extra]))
    attempt.spent = spend_in(error)


async def _run_of_this_workflow() -> Request:
    handle = activity.client().get_workflow_handle(activity.info().workflow_id or "")
    return (await RunHandle(handle).state()).request
