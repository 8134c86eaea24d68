"""The signals, updates and queries by which others change and watch a run that a workflow is driving."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

from attrs import evolve
from temporalio import workflow
from temporalio.worker import (
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from llmcore.errors import LLMError, bad_argument, checking_arguments
from llmcore.runs import ApproveStep, AskModelStep, CallToolStep, RunState, Step, StopWhen
from llmcore.runs.driving import extended_as_before_0_3
from llmcore.runs.words import DEFAULT_REFUSAL
from llmcore.values import JSONObject, Request, ToolResult

from .contract import ADVANCE, ANSWER, APPROVE, EXTEND, REFUSE, REPLACE, SEND, STATE, STEPS, as_failure

State: TypeAlias = RunState[Any]
Edit: TypeAlias = Callable[[State], State]


def _approve(state: State, key: str, input: JSONObject | None = None) -> State:
    return state.approve(_waiting(state, key), input=input)


def _refuse(state: State, key: str, reason: str = DEFAULT_REFUSAL) -> State:
    return state.refuse(_waiting(state, key), reason)


def _advance(state: State, key: str, result: ToolResult) -> State:
    if not isinstance(result, ToolResult):
        raise TypeError(f"result must be a ToolResult, not {result!r:.80}")
    return state.advance(_waiting(state, key), result)


def _replace(state: State, names: Sequence[str], request: Request, stop_when: StopWhen, concurrency: int) -> State:
    fields: dict[str, Any] = {name: getattr(request, name, None) for name in names}
    return state.replace(**fields, stop_when=stop_when, tool_concurrency=concurrency)


_EDITS: dict[str, Callable[..., State]] = {
    APPROVE: _approve,
    REFUSE: _refuse,
    ADVANCE: _advance,
    EXTEND: RunState.extend,
    REPLACE: _replace,
}


class Controls:
    """The state of the run. `edits` has the changes that have come from outside since the list was last cleared."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.edits: list[Edit] = []
        self.is_before_0_3 = False
        self._over = False

    @staticmethod
    def check_is_free() -> None:
        if workflow.get_signal_handler(APPROVE):
            raise bad_argument(
                "this workflow is already driving a run; drive another at the same time in a child workflow"
            )

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.check_is_free()
        # Queries are still answered when the run is over.
        workflow.set_query_handler(STATE, lambda: self.state)
        workflow.set_query_handler(STEPS, lambda: [_without_history(step) for step in self.state.steps])
        for name in _EDITS:
            self._listen(name)
        with finishing(self._stop_listening):
            yield

    def _stop_listening(self) -> None:
        self._over = True
        for name in _EDITS:
            workflow.set_signal_handler(name, None)  # Temporal keeps later signals for the next run.

    def _listen(self, name: str) -> None:
        def edited(state: State, arguments: Sequence[Any]) -> State:
            if self._over:
                raise bad_argument("the run is over; for a workflow that takes one message after another, use converse")
            with checking_arguments():
                edit = extended_as_before_0_3 if name == EXTEND and self.is_before_0_3 else _EDITS[name]
                return edit(state, *arguments)

        def apply(*arguments: Any) -> None:
            self.state = edited(self.state, arguments)
            self.edits.append(lambda state: edited(state, arguments))

        def on_signal(*arguments: Any) -> None:
            try:
                apply(*arguments)
            except LLMError as error:  # There is nobody to tell, and a wrong signal must not end the run.
                workflow.logger.warning("the signal %s was ignored: %s", name, error)

        def on_update(*arguments: Any) -> None:
            with rejecting():
                apply(*arguments)

        def validate(*arguments: Any) -> None:
            with rejecting():
                edited(self.state, arguments)

        workflow.set_signal_handler(name, on_signal)
        workflow.set_update_handler(name, on_update, validator=validate)


def refuse_messages() -> None:
    """For a workflow that holds no conversation, whose senders would otherwise wait for ever."""

    def refuse(*arguments: Any) -> NoReturn:
        raise as_failure(bad_argument("this workflow holds no conversation; send and answer need it to call converse"))

    for name in (SEND, ANSWER):
        workflow.set_update_handler(name, refuse, validator=refuse)


class EarlyUpdates(Interceptor):
    """Answers queries and holds updates until there is a run. Temporal would reject an update that comes with a
    workflow's first task, as any can when the workflow has just continued as new.
    """

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _Holding


class _Holding(WorkflowInboundInterceptor):
    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(outbound)
        workflow.set_query_handler(STATE, lambda: None)
        workflow.set_query_handler(STEPS, list)
        for name in (*_EDITS, SEND, ANSWER):
            self._hold(name)

    def _hold(self, name: str) -> None:
        async def held(*arguments: Any) -> Any:
            await workflow.wait_condition(lambda: workflow.get_update_handler(name) is not held)
            handler = workflow.get_update_handler(name)
            assert handler is not None
            returned = handler(*arguments)
            return await returned if inspect.isawaitable(returned) else returned

        workflow.set_update_handler(name, held)


@contextmanager
def finishing(finish: Callable[[], None]) -> Iterator[None]:
    """A `finally`, except when the garbage collector closes a workflow, which it may do inside any other one."""
    try:
        yield
    except GeneratorExit:
        raise
    except BaseException:
        finish()
        raise
    finish()


@contextmanager
def rejecting() -> Iterator[None]:
    try:
        yield
    except LLMError as error:
        raise as_failure(error) from None


def _waiting(state: State, key: str) -> ApproveStep:
    for step in state.steps:
        if isinstance(step, ApproveStep) and step.key == key:
            return step
    raise bad_argument(f"no step {key!r:.200} is waiting; it may have been settled already")


def _without_history(step: Step) -> Step:
    if isinstance(step, AskModelStep):
        return evolve(step, request=evolve(step.request, messages=()), previous=None)
    return evolve(step, messages=(), run=None) if isinstance(step, CallToolStep) else step
