"""The entry points, which share one signature. `generate` describes it."""

from typing import Any, TypeAlias, TypeVar, Unpack, overload

from typing_extensions import TypeForm

from llmcore.agents.agent import Agent
from llmcore.agents.call_options import CallOptions, RunOptions
from llmcore.agents.resolving import resolve_call, resolve_state, resolve_turn
from llmcore.provider import Model
from llmcore.runs.request_options import Prompt
from llmcore.tools import Output
from llmcore.values import GenerateResult, JSONObject, OutputSchema, PreparedRequest, Request, TurnResult

from .run import Run
from .streams import RunStream, TurnStream
from .work import Work

T = TypeVar("T")
Untyped: TypeAlias = JSONObject | OutputSchema | None


class RunArguments(RunOptions, total=False):
    """The keywords that play no part in the type of a result."""

    request: Request | None


class TurnArguments(CallOptions, total=False):
    request: Request | None


@overload
async def generate(
    model: Agent[T], prompt: Prompt | None = None, *, output: None = None, **options: Unpack[RunArguments]
) -> GenerateResult[T]: ...
@overload
async def generate(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Untyped = None, **options: Unpack[RunArguments]
) -> GenerateResult[Any]: ...
@overload
async def generate(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Output[T], **options: Unpack[RunArguments]
) -> GenerateResult[T]: ...
@overload
async def generate(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[RunArguments]
) -> GenerateResult[T]: ...
async def generate(
    model: Model | Agent[Any],
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[RunOptions],
) -> GenerateResult[Any]:
    """Ask a model, run the tools that it calls and send it their results, until it is done.

    Cancellation closes the connection, cancels the running tools and waits for them. It cannot tell you what was done
    by then: for that, use `stream`, or `timeout=`, whose error does.

    Args:
        model: The model to ask, such as `OpenAI.model("gpt-4.1-mini")`, or an `Agent`.
        prompt: The last user message: text, `Media`, or a sequence of both.
        request: A `Request` to start from. It overrides the model's defaults, and `options` override it.
        output: The type or JSON Schema that the answer must have, or an `Output`. The value is `result.output`.
        **options: Such as `system`, `messages`, `tools`, `stop_when` and `timeout`. See `RunOptions`.

    Returns:
        The run's turns, tool calls, history and cost. Its `stop_reason` says whether the model finished, a limit
        stopped it, or a call is waiting for approval.

    Raises:
        InvalidRequestError: An argument is wrong, or the provider rejects the request.
        UnsupportedCapabilityError: The model cannot do what the request needs.
        ToolBindingError: A function cannot be a tool, or a tool lacks its function or a service.
        ToolExecutionError: A tool raised an exception that it does not expect.
        InvalidProviderOutputError: The answer is malformed, or does not fit `output`.
        BudgetExceededError: A budget, or a limit that the run had used up, keeps the prompt from being answered.
        ConflictError: The journal has another writer, or has moved on since `resume` was loaded.
        DeadlineExceededError: One of the time limits passed.
        LLMError: Any other failure that outlasts the retries, such as a `TransportError` for a stream that was cut
            off. The `progress` of an error from a run says what was done and paid for.
    """
    async with RunStream(_run(model, prompt, request, {**options, "output": output})) as run:
        return await run.collect()


@overload
def stream(
    model: Agent[T], prompt: Prompt | None = None, *, output: None = None, **options: Unpack[RunArguments]
) -> RunStream[T]: ...
@overload
def stream(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Untyped = None, **options: Unpack[RunArguments]
) -> RunStream[Any]: ...
@overload
def stream(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Output[T], **options: Unpack[RunArguments]
) -> RunStream[T]: ...
@overload
def stream(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[RunArguments]
) -> RunStream[T]: ...
def stream(
    model: Model | Agent[Any],
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[RunOptions],
) -> RunStream[Any]:
    """Do what `generate` does, and show each event as it happens. The arguments are the same.

    ```python
    async with llmcore.stream(model, "Tell a story.") as run:
        async for text in run.text():
            print(text, end="")
    ```

    Nothing is sent until the block is entered. Leaving it early, by `break`, an exception or cancellation, closes the
    connection and cancels the tools; `run.progress` then says what was done. Cancelling only one iteration loses
    nothing, and the run goes on.

    Never `yield` inside the block: it holds a nursery, which a dropped generator leaves open. Wrap such a generator
    in `trio.as_safe_channel`, or in a web app use `llmcore.interop.StreamResponse`.

    Raises:
        LLMError: As for `generate`. A bad argument raises at this call, or on entering the block. A later failure is
            raised by the next iteration, or on leaving the block normally if no iteration has raised it.
    """
    return RunStream(_run(model, prompt, request, {**options, "output": output}))


@overload
async def generate_turn(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Untyped = None, **options: Unpack[TurnArguments]
) -> TurnResult[Any]: ...
@overload
async def generate_turn(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Output[T], **options: Unpack[TurnArguments]
) -> TurnResult[T]: ...
@overload
async def generate_turn(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[TurnArguments]
) -> TurnResult[T]: ...
async def generate_turn(
    model: Model | Agent[Any],
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[CallOptions],
) -> TurnResult[Any]:
    """Ask a model once. It never runs a tool and never goes on, so what happens next is up to you.

    Cancellation closes the connection, and the answer so far is lost. To keep it, use `stream_turn`.

    Args:
        model: The model to ask.
        prompt: The last user message: text, `Media`, or a sequence of both.
        request: A `Request` to start from. It overrides the model's defaults, and `options` override it.
        output: The type or JSON Schema that the answer must have, or an `Output`. The value is `turn.output`.
        **options: See `CallOptions`. Of `tools`, only the definitions are used.

    Returns:
        The turn. If it has `tool_calls`, add its `message` and their results to the history, and ask again.

    Raises:
        LLMError: As for `generate`, but no tool can fail.
    """
    async with TurnStream(Work(*resolve_turn(model, prompt, request, {**options, "output": output}))) as turn:
        return await turn.collect()


@overload
def stream_turn(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Untyped = None, **options: Unpack[TurnArguments]
) -> TurnStream[Any]: ...
@overload
def stream_turn(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: Output[T], **options: Unpack[TurnArguments]
) -> TurnStream[T]: ...
@overload
def stream_turn(
    model: Model | Agent[Any], prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[TurnArguments]
) -> TurnStream[T]: ...
def stream_turn(
    model: Model | Agent[Any],
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[CallOptions],
) -> TurnStream[Any]:
    """Do what `generate_turn` does, and show each event as it happens. The arguments are the same.

    Use it as `async with stream_turn(...) as turn`, and iterate over `turn` inside. Leaving the block early, by
    `break`, an exception or cancellation, closes the connection; `turn.progress` then has the answer so far. Cancelling
    only one iteration loses nothing.

    Never `yield` inside the block: it holds a nursery, which a dropped generator leaves open. Wrap such a generator
    in `trio.as_safe_channel`.

    Raises:
        LLMError: As for `generate_turn`, at the moments that `stream` describes.
    """
    return TurnStream(Work(*resolve_turn(model, prompt, request, {**options, "output": output})))


async def prepare(
    model: Model | Agent[Any],
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[RunOptions],
) -> PreparedRequest:
    """Show what the first turn of `generate` would send, given the same arguments. It needs no network and no key.

    Hooks and patches run as they would for the call. Nothing is sent, so cancellation has nothing to undo.

    Returns:
        The URL, headers and body, with credentials redacted, and the patches that applied.

    Raises:
        InvalidRequestError: An argument is wrong.
        UnsupportedCapabilityError: The model cannot do what the request needs.
        ToolBindingError: A function cannot be a tool.
        HookError: A hook failed.
    """
    work = Work(*resolve_turn(model, prompt, request, {**options, "output": output}, preview=True))
    return (await work.quietly(lambda: work.turn().prepare())).redacted()


def _run(model: Model | Agent[Any], prompt: Prompt | None, request: Request | None, options: dict[str, Any]) -> Run:
    agent = resolve_call(model, options)
    if options.get("journal") is None:
        return Run(*resolve_state(agent, prompt, request, options))
    from .journaled import JournaledRun

    return JournaledRun(agent, prompt, request, options)
