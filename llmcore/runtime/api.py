"""The entry points.

They share one signature. `prompt` becomes the last user message, and the keyword `options` are laid over `request`,
which is laid over the model's defaults. A bad argument raises an `LLMError` at the call.
"""

from collections.abc import Sequence
from typing import Any, TypeVar, Unpack, overload

from typing_extensions import TypeForm

from llmcore.core import CallOptions, RunOptions
from llmcore.core.call import DEFAULT_TOOL_CONCURRENCY, check_concurrency, check_services, handlers_in, resolve_call
from llmcore.core.ledger import Ledger
from llmcore.core.options import Prompt
from llmcore.core.tool_step import ToolStep
from llmcore.core.turn import preview
from llmcore.errors import LLMError
from llmcore.provider import Model
from llmcore.provider.options import sequence_of
from llmcore.tools import Output, Tools, as_tools
from llmcore.values import (
    GenerateResult,
    JSONObject,
    Message,
    OutputSchema,
    PreparedRequest,
    Progress,
    Request,
    ToolCall,
    ToolExecution,
    TurnResult,
)

from .environment import current_environment, require_trio
from .interpreter import Interpreter
from .outlet import Outlet
from .streams import RunStream, TurnStream
from .telemetry import telemetry_for
from .tool_runner import run_step

T = TypeVar("T")


@overload
async def generate(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: JSONObject | OutputSchema | None = None,
    **options: Unpack[RunOptions],
) -> GenerateResult[Any]: ...
@overload
async def generate(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: Output[T],
    **options: Unpack[RunOptions],
) -> GenerateResult[T]: ...
@overload
async def generate(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: TypeForm[T],
    **options: Unpack[RunOptions],
) -> GenerateResult[T]: ...
async def generate(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[RunOptions],
) -> GenerateResult[Any]:
    """Take provider turns and run their tools until the model is done, or `stop_when` holds.

    A failure raises an `LLMError` whose `progress` says what was done. Cancellation closes the connection and cancels
    the tools, but has nowhere to put the progress; use `stream` if you need it.
    """
    async with RunStream(resolve_call(model, prompt, request, {**options, "output": output}, "run")) as run:
        return await run.collect()


@overload
def stream(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: JSONObject | OutputSchema | None = None,
    **options: Unpack[RunOptions],
) -> RunStream[Any]: ...
@overload
def stream(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: Output[T],
    **options: Unpack[RunOptions],
) -> RunStream[T]: ...
@overload
def stream(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: TypeForm[T],
    **options: Unpack[RunOptions],
) -> RunStream[T]: ...
def stream(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[RunOptions],
) -> RunStream[Any]:
    """`generate`, event by event: `async with stream(...) as run: async for event in run: ...`."""
    return RunStream(resolve_call(model, prompt, request, {**options, "output": output}, "run"))


@overload
async def generate_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: JSONObject | OutputSchema | None = None,
    **options: Unpack[CallOptions],
) -> TurnResult[Any]: ...
@overload
async def generate_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: Output[T],
    **options: Unpack[CallOptions],
) -> TurnResult[T]: ...
@overload
async def generate_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: TypeForm[T],
    **options: Unpack[CallOptions],
) -> TurnResult[T]: ...
async def generate_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[CallOptions],
) -> TurnResult[Any]:
    """Take exactly one provider turn. It never runs a tool and never continues, so a caller can store every step."""
    async with TurnStream(resolve_call(model, prompt, request, {**options, "output": output}, "turn")) as turn:
        return await turn.collect()


@overload
def stream_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: JSONObject | OutputSchema | None = None,
    **options: Unpack[CallOptions],
) -> TurnStream[Any]: ...
@overload
def stream_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: Output[T],
    **options: Unpack[CallOptions],
) -> TurnStream[T]: ...
@overload
def stream_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: TypeForm[T],
    **options: Unpack[CallOptions],
) -> TurnStream[T]: ...
def stream_turn(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[CallOptions],
) -> TurnStream[Any]:
    """`generate_turn`, event by event: `async with stream_turn(...) as turn: async for event in turn: ...`."""
    return TurnStream(resolve_call(model, prompt, request, {**options, "output": output}, "turn"))


async def prepare(
    model: Model,
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[RunOptions],
) -> PreparedRequest:
    """What the first turn of a call would send, with credentials redacted. It does no I/O and needs no key."""
    require_trio()
    call = resolve_call(model, prompt, request, {**options, "output": output}, "preview")
    ledger = Ledger(call)
    interpreter = Interpreter(call, Outlet(ledger))
    try:
        return await interpreter.complete(preview(call, ledger))
    except LLMError as error:
        failure = error
    raise await interpreter.report(failure)


async def run_tools(
    calls: Sequence[ToolCall],
    tools: Tools,
    *,
    messages: Sequence[Message] = (),
    turn: int = 1,
    tool_concurrency: int = DEFAULT_TOOL_CONCURRENCY,
) -> tuple[ToolExecution, ...]:
    """Answer tool calls as a run would, and return the executions in the order of the calls.

    `messages` and `turn` are what the tools see in their `ToolContext`. A defect in a tool cancels the others and
    raises `ToolExecutionError`, whose `progress` has those that finished.
    """
    require_trio()
    environment, handlers = current_environment(), handlers_in(as_tools(tools))
    check_services(handlers, environment.services)
    history = sequence_of(Message, "messages", messages)
    step = ToolStep(sequence_of(ToolCall, "calls", calls), handlers, history, turn)
    try:
        await run_step(
            step, check_concurrency(tool_concurrency), environment, telemetry_for(environment), lambda _: None
        )
    except LLMError as error:
        error.progress = Progress(
            tool_executions=step.executions,
            messages=history + step.answers(),
            pending_calls=step.pending,
            interrupted_calls=step.interrupted,
        )
        raise
    return step.executions
