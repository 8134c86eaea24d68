"""Driving a run from a workflow: each step that the state lists becomes an activity.

Stored histories are replayed through this code, so the activities that it starts, and their order, must stay the same.
A change to them goes behind `workflow.patched`.
"""

import asyncio
import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from attrs import evolve
from temporalio import exceptions, workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception
from temporalio.workflow import ActivityConfig, ActivityHandle

from llmcore.errors import DeadlineExceededError, HookError, LLMError, ToolExecutionError, bad_argument
from llmcore.runs import AskModelStep, CallToolStep, RunState, ToolOutcome
from llmcore.runs.driving import (
    abandoned,
    charged_for,
    is_between_turns,
    next_move,
    progress_of,
    resumed,
    reviewed,
    unreviewed,
    with_choice,
    with_request,
)
from llmcore.runs.receipts import spend_in
from llmcore.runs.words import interrupted
from llmcore.values import JSON, GenerateResult, Request, RunEvent
from llmcore.values.results import OutputT

from .contract import PERFORM, PUBLISH, STEER, UNSTEERED, details_of, in_words, refuse_functions
from .controls import Controls, State, finishing, refuse_messages
from .news import WorkflowNews
from .scheduling import Configs, checked_configs, execute, start

ContinueAsNew: TypeAlias = Callable[[RunState[Any]], NoReturn]

# Keys of a state's metadata, which it has only on its way through a continue-as-new.
_CONTINUED = "llmcore.temporal.continued"
_MODEL = "llmcore.temporal.model"  # From before 0.3.


async def drive(
    state: RunState[OutputT],
    *,
    continue_as_new: Callable[[RunState[OutputT]], NoReturn] | None = None,
    model_config: ActivityConfig | None = None,
    tool_config: ActivityConfig | None = None,
) -> GenerateResult[OutputT]:
    """Take a run to its end from inside a workflow, as `generate(resume=state)` would in one process.

    Calls that need approval wait, for as long as it takes, until a `RunHandle` or a signal settles them. Cancellation
    cancels the activities that are running, at their next heartbeat, and their calls count as interrupted.

    Args:
        state: The run. Its `error` is cleared. If it has no `id`, it gets one that begins with the workflow's.
        continue_as_new: Called with the state, at a moment when no step is running, once Temporal finds the history
            long. Pass `workflow.continue_as_new` if the state is your workflow's only argument, and otherwise a
            function such as `lambda state: workflow.continue_as_new(args=[customer, state])`.
        model_config: Activity options for turns and `between_turns`. They go over the defaults: 30 minutes for an
            attempt, 10 seconds between heartbeats, and six attempts. A timeout is seconds or a `timedelta`.
        tool_config: The same for tool calls.

    Returns:
        What `generate` would have. Its `output` is plain JSON, which `Output(T).decode` turns into your type.

    Raises:
        InvalidRequestError: An option is wrong, `stop_when` holds a function, or the workflow is already driving a run.
        LLMError: A step failed for good, and the calls that were running have finished. `progress.state` can be driven
            again. If the workflow lets it pass, the failure's `type` is the error's class.
    """
    configs = checked_configs(model_config, tool_config)
    state, has_started = received(state)
    controls = Controls(resumed(named(state), (), {}))
    with controls.listening():
        refuse_messages()
        driver = Driver(controls, configs, continue_as_new, has_started=has_started)
        await driver.go_on()
        while controls.state.steps:
            await driver.next_change()
            await driver.go_on()
    return controls.state.result


def received(state: State) -> tuple[State, bool]:
    """A workflow's argument as the run had it, and whether it comes from a continue-as-new in mid-run."""
    if not isinstance(state, RunState):
        raise bad_argument(
            f"state must be a RunState, not a {type(state).__name__}; is the LLMCorePlugin on the client?"
        )
    refuse_functions(state.stop_when)
    state, model = unpacked(state, _MODEL)
    state, has_started = unpacked(with_model_named(state, model), _CONTINUED)
    return state, bool(has_started)


def named(state: State) -> State:
    if state.id is not None or not is_between_turns(state):
        return state
    if not _is_since_0_3():
        return state.replace(id=workflow.info().workflow_id)
    return state.replace(id=f"{workflow.info().workflow_id}/{workflow.uuid4().hex[:12]}")


def packed(state: State, key: str, value: JSON) -> State:
    return with_request(state, evolve(state.request, metadata={**state.request.metadata, key: value}))


def unpacked(state: State, key: str) -> tuple[State, Any]:
    metadata = dict(state.request.metadata)
    value = metadata.pop(key, None)
    return with_request(state, evolve(state.request, metadata=metadata)), value


def with_model_named(state: State, name: str | None) -> State:
    """Before 0.3, a `Switch` was kept beside the state, as a name in the worker's `models=`."""
    return state if name is None else with_choice(state, f"@{name}")


class Driver:
    """Does the steps of the run that `controls` holds."""

    def __init__(
        self, controls: Controls, configs: Configs, continue_as_new: ContinueAsNew | None, *, has_started: bool = False
    ) -> None:
        self._controls, self._configs, self._continue_as_new = controls, configs, continue_as_new
        self._first = controls.state
        self._running: dict[str, tuple[AskModelStep | CallToolStep, ActivityHandle[Any]]] = {}
        self._attempts: dict[str, int] = {}  # Of the steps that failed, which a policy may put back.
        self._has_policies = True
        self._steered: State | None = None
        controls.is_before_0_3 = not _is_since_0_3()
        self._news = None if controls.is_before_0_3 else WorkflowNews(controls.state, has_started=has_started)

    async def go_on(self) -> None:
        """Return once the run has stopped, has failed, or only waits for approvals."""
        with finishing(self._cancel_steps):
            try:
                while not await self._has_ended():
                    pass
            except asyncio.CancelledError:
                self._take_outcomes()  # Those that came together with it.
                raise

    async def next_change(self) -> None:
        """Wait for an edit or an outcome. After a failure, the other calls are still left to finish and recorded."""
        state = self._controls.state
        await workflow.wait_condition(lambda: self._controls.state is not state or bool(self._finished()))
        self._take_outcomes()

    async def _has_ended(self) -> bool:
        """Make one move. An edit can come during any wait, so the next is chosen anew after each."""
        state = self._controls.state
        move = next_move(state, self._running, may_steer=self._may_steer(state))
        starting = move if isinstance(move, list) else []
        if self._news and (events := self._news.of(state, starting)):
            await self._publish(events)
            return False
        if move == "end":
            await self._publish_end(state)
        if self._controls.state is not state:
            return False
        leave = self._continue_as_new if self._should_continue_as_new(state) else None
        if leave and not self._running:
            leave(packed(state, _CONTINUED, True) if self._news and self._news.has_started else state)
        if move == "steer":
            await self._steer()
        elif move != "end":
            self._start_steps([] if leave else starting)
            await self.next_change()
        return move == "end"

    def _may_steer(self, state: State) -> bool:
        return state is not self._steered and (self._has_policies or "between_turns" in state.safeguards)

    def _should_continue_as_new(self, state: State) -> bool:
        if state is self._first or not workflow.info().is_continue_as_new_suggested():
            return False
        if state is self._steered and _is_since_0_3():  # The next workflow run would steer a second time.
            return False
        return bool(state.steps) and workflow.all_handlers_finished()

    # Steps

    def _start_steps(self, steps: list[AskModelStep | CallToolStep]) -> None:
        state = self._controls.state
        run = Request(id=state.id, metadata=state.request.metadata)
        for step in steps:
            summary = " / ".join([*step.path, f"turn {step.turn}"])
            if isinstance(step, CallToolStep):
                summary += f": {step.call.name}"
            earlier = self._attempts.get(step.key, 0)
            self._running[step.key] = step, start(PERFORM, self._config(step), summary[-150:], step, None, earlier, run)
            self._controls.state = self._controls.state.begin(step)

    def _cancel_steps(self) -> None:
        for _, activity in self._running.values():
            activity.cancel()

    def _config(self, step: AskModelStep | CallToolStep) -> ActivityConfig:
        is_a_tool = isinstance(step, CallToolStep) and step.run is None
        return self._configs.tool if is_a_tool else self._configs.model

    def _finished(self) -> list[str]:
        return [key for key, (_, activity) in self._running.items() if activity.done() and not activity.cancelled()]

    def _take_outcomes(self) -> None:
        for key in self._finished():
            step, activity = self._running.pop(key)
            try:
                outcome = activity.result()
            except ActivityError as failure:
                state = self._after_failure(self._controls.state, step, failure)
            else:
                state = self._controls.state.advance(step, outcome)
                if self._news and isinstance(outcome, ToolOutcome) and isinstance(step, CallToolStep):
                    self._news.told_by(step)
            self._controls.state = unreviewed(state) if "between_turns" in state.safeguards else state

    def _after_failure(self, state: State, step: AskModelStep | CallToolStep, failure: ActivityError) -> State:
        if details := details_of(failure):
            error, self._attempts[step.key] = details
            if isinstance(step, CallToolStep) and isinstance(error, DeadlineExceededError):
                # It was cut off, so it stays begun.
                return abandoned(charged_for(state, step, spend_in(error)), None, _caused(error, failure))
            return state.advance(step, _caused(error, failure))

        # It timed out, say, so the worker had no say.
        policy = self._config(step).get("retry_policy")
        self._attempts[step.key] = self._attempts.get(step.key, 0) + (policy.maximum_attempts if policy else 1)
        problem = f"the step {step.key} failed: {in_words(failure)}"
        if isinstance(step, AskModelStep):
            return state.advance(step, _caused(LLMError(problem, turn=step.turn), failure))
        if _is_a_workers_death(failure) and _is_since_0_3():
            return state.advance(step, interrupted(step.call))
        # As the call's outcome, the error would say that its function never returned. This leaves it begun.
        error = ToolExecutionError(problem, call=step.call, turn=step.turn, stage="tool")
        return abandoned(state, None, _caused(error, failure))

    # Between steps

    async def _steer(self) -> None:
        controls = self._controls
        state = controls.state
        controls.edits.clear()
        try:
            answer = await execute(STEER, self._configs.model, "between turns", state, None)
        except ActivityError as failure:
            if is_cancelled_exception(failure):
                raise
            lost = HookError(f"the activity between turns failed: {in_words(failure)}", stage="hook")
            error, spent = details_of(failure) or (lost, None)
            self._adopt(spent or state)
            controls.state = abandoned(controls.state, None, error)
            error.progress = progress_of(controls.state)
            raise error from failure
        self._has_policies = answer != UNSTEERED
        if isinstance(answer, list):
            self._adopt(state := with_model_named(*answer))
        if controls.state is state:
            controls.state = self._steered = reviewed(state)

    def _adopt(self, steered: State) -> None:
        """Go on from the worker's state, which lacks the edits that came while it was steering."""
        self._controls.state = functools.reduce(lambda state, edit: edit(state), self._controls.edits, steered)

    async def _publish_end(self, state: State) -> None:
        if self._news:
            self._news.has_started = False
            if not state.error:
                await self._publish([], state)

    async def _publish(self, events: list[RunEvent], ended: State | None = None) -> None:
        """If the workers have no `on_event`, the run asks only once."""
        try:
            is_heard = await execute(PUBLISH, self._configs.model, "events", self._controls.state.id, events, ended)
        except ActivityError as failure:  # A display that is down is no reason to end the run.
            workflow.logger.warning("some events were not published: %s", in_words(failure))
        else:
            self._news = self._news if is_heard else None


def _is_since_0_3() -> bool:
    """False for the rest of a workflow run that an earlier release began to drive."""
    return workflow.patched("llmcore.0.3")


def _is_a_workers_death(failure: ActivityError) -> bool:
    cause = failure.__cause__
    return isinstance(cause, exceptions.TimeoutError) and cause.type == exceptions.TimeoutType.HEARTBEAT


def _caused(error: LLMError, failure: ActivityError) -> LLMError:
    error.__cause__ = failure
    return error
