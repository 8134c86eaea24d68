"""A conversation in one workflow: a run for each message, one after another, on the same history."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from attrs import evolve, field, frozen
from temporalio import workflow
from temporalio.exceptions import ActivityError
from temporalio.workflow import ActivityConfig

from llmcore.errors import ConflictError, LLMError, bad_argument
from llmcore.runs import RunState, StopWhen
from llmcore.runs.driving import abandoned, awaits_review, succeeding, successor_history
from llmcore.values import Request

from .contract import ANSWER, SEND, START, as_failure, details_of, in_words
from .controls import Controls, State, finishing, refuse_messages, rejecting
from .driver import ContinueAsNew, Driver, named, packed, received, unpacked
from .scheduling import Configs, checked_configs, execute

_IDS = "llmcore.temporal.messages"  # In a state's metadata, on its way through a continue-as-new.
_IDS_KEPT = 1000
_OVER = "the conversation ended before its last message was answered"
_MOST_CLIENTS = 6  # Temporal allows ten updates at once, and an approval needs one.


async def converse(
    latest: RunState[Any] | None = None,
    *,
    continue_as_new: ContinueAsNew,
    model_config: ActivityConfig | None = None,
    tool_config: ActivityConfig | None = None,
) -> NoReturn:
    """Answer each message that `RunHandle.send` brings, until the workflow is cancelled.

    A message starts a new run on the history, with limits of its own and the current options of the worker's `Agent`.
    It waits for the run before it, unless that only waits for approvals; then those calls never run. A run that fails
    raises its error to the sender, and the conversation goes on.

    Args:
        latest: The conversation's last run, if it has had one. If it has steps, it goes on.
        continue_as_new: Called with the last run once Temporal finds the history long, and no sender is waiting for an
            answer. Pass `workflow.continue_as_new` if `latest` is your workflow's only argument.
        model_config: As for `drive`.
        tool_config: As for `drive`.

    Raises:
        InvalidRequestError: An option is wrong, or the workflow is already driving a run.
    """
    conversation = _Conversation(checked_configs(model_config, tool_config), continue_as_new)
    await conversation.hold(latest)


@frozen
class _Sent:
    """A message with its run's options. The answer is the run when it first stops, or an error that is no step's."""

    request: Request
    stop_when: StopWhen | None
    concurrency: int | None
    answer: asyncio.Future[State | LLMError] = field(factory=asyncio.Future)


async def _answer_to(sent: _Sent) -> State:
    if isinstance(answer := await asyncio.shield(sent.answer), LLMError):
        raise answer
    return answer


class _Conversation:
    def __init__(self, configs: Configs, continue_as_new: ContinueAsNew) -> None:
        self._configs, self._continue_as_new = configs, continue_as_new
        self._controls: Controls | None = None
        self._inbox: list[_Sent] = []  # The first stays here until its run stops.
        self._ids: list[str | None] = []
        self._at_rest: State | None = None  # The latest run, as it was when it last stopped.
        self._clients = 0
        self._is_over = False

    async def hold(self, latest: State | None) -> NoReturn:
        self._listen()
        with finishing(self._end):
            state, has_started = self._received(latest) if latest is not None else (await self._first_run(), False)
            self._controls = controls = Controls(state)
            with controls.listening():
                driver = Driver(controls, self._configs, self._leave, has_started=has_started)
                while True:
                    if controls.state is not self._at_rest:
                        await self._run(controls, driver)
                    elif self._inbox:
                        driver = await self._next_run(controls) or driver
                    elif self._may_leave():
                        self._leave(controls.state)
                    else:
                        await workflow.wait_condition(self._has_work)

    def _received(self, latest: State) -> tuple[State, bool]:
        state, has_started = received(latest)
        state, ids = unpacked(named(state), _IDS)
        self._ids = ids or [state.id]
        if (state.error or state.stop_reason) and not awaits_review(state):
            self._at_rest = state
        return state, has_started

    def _is_at_rest(self) -> bool:
        return self._controls is not None and self._controls.state is self._at_rest

    def _has_work(self) -> bool:
        return bool(self._inbox) or not self._is_at_rest() or self._may_leave()

    def _may_leave(self) -> bool:
        return workflow.info().is_continue_as_new_suggested() and workflow.all_handlers_finished()

    def _leave(self, state: State) -> NoReturn:
        self._continue_as_new(packed(state, _IDS, list(self._ids[-_IDS_KEPT:])))

    # Runs

    async def _first_run(self) -> State:
        while True:
            await workflow.wait_condition(lambda: bool(self._inbox))
            if state := await self._started(None):
                self._ids.append(state.id)
                return state

    async def _next_run(self, controls: Controls) -> Driver | None:
        before = controls.state
        state = await self._started(before)
        if state is None or controls.state is not before:  # An edit that was accepted meanwhile comes first.
            return None
        controls.state = succeeding(state, before)
        self._ids.append(state.id)
        return Driver(controls, self._configs, self._leave)

    async def _started(self, before: State | None) -> State | None:
        """The first state of the next message's run. If there is none, its sender is told why."""
        sent = self._inbox[0]
        request, history = sent.request, successor_history(before) if before else ()
        if before:
            request = evolve(request, metadata={**before.request.metadata, **request.metadata})
        arguments = request, history, sent.stop_when, sent.concurrency
        try:
            state: State = await execute(START, self._configs.model, "a new message", *arguments)
        except ActivityError as failure:
            error, *_ = details_of(failure) or [LLMError(f"the run could not start: {in_words(failure)}")]
            self._inbox.pop(0).answer.set_result(error)
            return None
        return state

    async def _run(self, controls: Controls, driver: Driver) -> None:
        failure = None
        try:
            await driver.go_on()
        except LLMError as error:
            controls.state, failure = abandoned(controls.state, None, error), error
        self._at_rest = controls.state
        if self._inbox and self._inbox[0].request.id == self._ids[-1]:
            self._inbox.pop(0).answer.set_result(failure or controls.state)

    # Clients

    def _listen(self) -> None:
        Controls.check_is_free()
        workflow.set_update_handler(SEND, self._on_send, validator=self._check_send)
        workflow.set_update_handler(ANSWER, self._on_answer, validator=self._check_room)

    def _end(self) -> None:
        self._is_over = True
        refuse_messages()
        for sent in self._inbox:
            sent.answer.set_result(bad_argument(_OVER))

    def _check_room(self) -> None:
        """The client asks again. A long history takes no more, so that a moment comes to continue as new.

        An idle one takes one more. Temporal discards a task that only refuses, so that moment would never come.
        """
        is_idle = self._controls is None or (self._is_at_rest() and not self._clients)
        is_leaving = not is_idle and workflow.info().is_continue_as_new_suggested()
        if is_leaving or self._clients >= _MOST_CLIENTS:
            raise as_failure(ConflictError("the conversation is busy", retryable=True))

    def _check_send(self, request: Any, stop_when: Any, concurrency: Any) -> None:
        self._check_room()
        with rejecting():
            self._check_message(request)

    def _check_message(self, request: object) -> None:
        if not (isinstance(request, Request) and request.id and request.messages):
            raise bad_argument(f"{SEND} is private; use RunHandle.send")
        if request.id in self._ids[:-1]:
            raise ConflictError(f"the message {request.id!r:.200} has had its run, and later ones have followed")

    async def _on_send(self, request: Any, stop_when: Any, concurrency: Any) -> State:
        with rejecting(), self._serving():
            self._check_message(request)  # An update that came early has met no validator.
            sent = next((each for each in self._inbox if each.request.id == request.id), None)
            if sent is None and request.id in self._ids:
                return await self._rested()
            if sent is None:
                self._inbox.append(sent := _Sent(request, stop_when, concurrency))
            return await _answer_to(sent)

    async def _on_answer(self) -> State:
        with rejecting(), self._serving():
            return await (_answer_to(self._inbox[-1]) if self._inbox else self._rested())

    async def _rested(self) -> State:
        if not self._ids:
            raise bad_argument("the conversation has had no message yet")
        await workflow.wait_condition(lambda: self._is_at_rest() or self._is_over)
        if self._is_over or self._at_rest is None:
            raise bad_argument(_OVER)
        return self._at_rest

    @contextmanager
    def _serving(self) -> Iterator[None]:
        self._clients += 1
        try:
            yield
        finally:
            self._clients -= 1
