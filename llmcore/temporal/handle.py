"""A client's view of a run that a workflow is driving."""

import asyncio
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack

from attrs import frozen
from temporalio.client import (
    WorkflowHandle,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.exceptions import TemporalError
from temporalio.service import RPCError, RPCStatusCode

from llmcore.errors import (
    AuthenticationError,
    ConflictError,
    InvalidRequestError,
    LLMError,
    TransportError,
    bad_argument,
)
from llmcore.keywords import refuse_unknown
from llmcore.runs import RunState, Step, StopWhen
from llmcore.runs.request_options import START_OPTIONS, Prompt, StartOptions, resolve_request, user_message
from llmcore.runs.stop import as_stop_when
from llmcore.runs.words import DEFAULT_REFUSAL
from llmcore.values import GenerateResult, JSONObject, Message, Request, ToolResult

from .contract import (
    ADVANCE,
    ANSWER,
    APPROVE,
    EXTEND,
    REFUSE,
    REPLACE,
    SEND,
    STATE,
    STEPS,
    details_of,
    refuse_functions,
)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 3.0  # Each refusal costs the busy workflow a task.
_RPC_ERRORS: dict[RPCStatusCode, type[LLMError]] = {
    RPCStatusCode.NOT_FOUND: InvalidRequestError,
    RPCStatusCode.INVALID_ARGUMENT: InvalidRequestError,
    RPCStatusCode.FAILED_PRECONDITION: InvalidRequestError,
    RPCStatusCode.UNAUTHENTICATED: AuthenticationError,
    RPCStatusCode.PERMISSION_DENIED: AuthenticationError,
}


@frozen
class RunHandle:
    """Watches and changes the run that a workflow is driving, with the methods of `RunState`.

    Each change is a Temporal update: it returns once the workflow has recorded it, and raises `InvalidRequestError` if
    the run refuses it. A step is given as itself or by its key. A change that comes before the run has begun waits for
    it. Every method needs a worker, and raises a retryable `TransportError` if Temporal gives no answer.

    Any Temporal client can use the queries `llmcore.steps` and `llmcore.state`. These are both updates and signals:
    `llmcore.approve` (the key, and optionally the input), `llmcore.refuse` (the key, and optionally the reason),
    `llmcore.advance` (the key and a `ToolResult`) and `llmcore.extend` (each `Message`). A signal needs no worker to be
    up, and a wrong one is logged and ignored.

    Attributes:
        workflow: The workflow's handle, from a client with the `LLMCorePlugin`.
    """

    workflow: WorkflowHandle[Any, Any]

    async def send(self, prompt: Prompt, **options: Unpack[StartOptions]) -> GenerateResult[Any]:
        """Give a message to a workflow that calls `converse`, and return or raise what `generate` would.

        If the stop reason is `waiting`, settle the steps and call `answer`.

        Args:
            prompt: Text, or a sequence of text and `Media`.
            **options: Those of `llmcore.start`, over the agent's, for this message's run. Only `metadata` stays for
                later ones. A message that is sent again with its `id` runs once.

        Raises:
            ConflictError: The `id` is that of one of the last thousand messages, and others have followed it.
        """
        given = _given(options)
        given.setdefault("id", f"{self.workflow.id}/{uuid.uuid4().hex[:12]}")
        request, stop_when, concurrency = _as_arguments(given)
        return await self._answered(SEND, request.extend(user_message(prompt)), stop_when, concurrency)

    async def answer(self) -> GenerateResult[Any]:
        """Wait until the run of a conversation's last message stops or waits, and return or raise as `send` does."""
        return await self._answered(ANSWER)

    async def steps(self) -> tuple[Step, ...]:
        """What is outstanding now. The steps come without the history, so this is cheap to ask often."""
        with self._typed_errors():
            return tuple(await self.workflow.query(STEPS))

    async def state(self) -> RunState[Any]:
        """The whole state, even after the run has failed or been cancelled. In a conversation, it is the last run's."""
        with self._typed_errors():
            state: RunState[Any] | None = await self.workflow.query(STATE)
        if state is None:
            raise bad_argument(f"the workflow {self.workflow.id!r} has not begun a run")
        return state

    async def approve(self, step: Step | str, *, input: JSONObject | None = None) -> None:
        """Let a call that waits run, with the model's arguments or with `input`."""
        await self._update(APPROVE, _key(step), input)

    async def refuse(self, step: Step | str, reason: str = DEFAULT_REFUSAL) -> None:
        """Answer a call that waits with an error. The model is told `reason`."""
        await self._update(REFUSE, _key(step), reason)

    async def advance(self, step: Step | str, result: ToolResult) -> None:
        """Give a call that waits its result, as for a tool that runs elsewhere."""
        await self._update(ADVANCE, _key(step), result)

    async def extend(self, *messages: Message) -> None:
        """Add to the history, once the open calls are answered."""
        await self._update(EXTEND, *messages)

    async def replace(self, *, output: object = None, **options: Unpack[StartOptions]) -> None:
        """Change any option of `llmcore.start` from the next turn on."""
        given = _given(options) if output is None else {**_given(options), "output": output}
        names = [name for name in given if name not in ("stop_when", "tool_concurrency")]
        await self._update(REPLACE, names, *_as_arguments(given))

    async def _answered(self, name: str, *arguments: object) -> GenerateResult[Any]:
        state: RunState[Any] = await self._update(name, *arguments)
        return state.result

    async def _update(self, name: str, *arguments: object) -> Any:
        """It waits its turn if the workflow has too many updates under way, or is just continuing as new."""
        id, pause = str(uuid.uuid4()), _FIRST_PAUSE
        while True:
            try:
                with self._typed_errors():
                    return await self.workflow.execute_update(name, args=arguments, id=id)
            except LLMError as error:
                if not _is_busy(error):
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    @contextmanager
    def _typed_errors(self) -> Iterator[None]:
        about = f"the workflow {self.workflow.id!r}"
        try:
            yield
        except WorkflowUpdateFailedError as failure:
            if details := details_of(failure):
                raise details[0] from None
            raise bad_argument(f"{about} did not take the change: {failure.cause}") from failure
        except (WorkflowQueryFailedError, WorkflowQueryRejectedError) as failure:
            raise bad_argument(f"{about} did not answer: {failure}") from failure
        except WorkflowUpdateRPCTimeoutOrCancelledError as failure:
            if isinstance(failure.__cause__, asyncio.CancelledError):
                raise failure.__cause__ from None
            raise TransportError(f"{about} gave no answer; is a worker running?", retryable=True) from failure
        except RPCError as failure:
            kind = _RPC_ERRORS.get(failure.status, TransportError)
            raise kind(f"Temporal could not reach {about}: {failure}", retryable=kind is TransportError) from failure
        except TemporalError as failure:  # As from the store, whose own words may show its credentials.
            advice = "does this client have the LLMCorePlugin, with the workers' store?"
            raise TransportError(f"the data of {about} did not get through: {failure}; {advice}") from failure
        except (TypeError, ValueError) as failure:
            advice = "pass only JSON data and llmcore's values, from a client with the LLMCorePlugin"
            raise bad_argument(f"{failure}; {advice}") from failure


def _is_busy(error: LLMError) -> bool:
    if isinstance(cause := error.__cause__, RPCError):
        return cause.status == RPCStatusCode.RESOURCE_EXHAUSTED or "update was aborted" in cause.message
    return isinstance(error, ConflictError) and error.retryable


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    refuse_unknown("option", options, START_OPTIONS)
    return {name: each for name, each in options.items() if each is not None}


def _as_arguments(given: Mapping[str, Any]) -> tuple[Request, StopWhen | None, int | None]:
    stop_when = as_stop_when(given["stop_when"]) if "stop_when" in given else None
    refuse_functions(stop_when)
    return resolve_request(None, None, given), stop_when, given.get("tool_concurrency")


def _key(step: Step | str) -> str:
    if not isinstance(key := getattr(step, "key", step), str):
        raise bad_argument(f"step must be one of the run's steps or its key, not {step!r:.80}")
    return key
