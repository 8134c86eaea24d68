"""Running one turn's tool calls at once."""

import logging
import math
from collections.abc import Callable

import trio

from llmcore.core.tool_step import ToolStep
from llmcore.errors import ToolExecutionError
from llmcore.tools import Tool, ToolFailure, result_content
from llmcore.values import JSON, RunEvent, ToolCall, ToolFinishEvent, ToolResult, ToolStartEvent

from .environment import Environment
from .groups import leaves, main_leaf
from .telemetry import Telemetry

logger = logging.getLogger("llmcore")


async def run_step(
    step: ToolStep, concurrency: int, environment: Environment, telemetry: Telemetry, emit: Callable[[RunEvent], None]
) -> None:
    """Start the calls in order, `concurrency` at a time. A defect cancels the rest and raises `ToolExecutionError`."""
    free = trio.Semaphore(concurrency)
    defects: list[ToolExecutionError] = []

    async def run_call(position: int) -> None:
        call, started = step.calls[position], trio.current_time()
        try:
            with telemetry.tool(call) as observe:
                content, is_error = await _answer(step, call, environment)
                execution = step.finish(position, content, is_error, trio.current_time() - started)
                observe(execution.result)
        # A tool's own nursery can give a failure and a cancellation together. The cancellation goes on its way.
        except* Exception as failures:
            defects.append(step.defect(call, failures if len(found := leaves(failures)) > 1 else found[0]))
            nursery.cancel_scope.cancel()
        else:
            emit(ToolFinishEvent(step.turn, execution))
            free.release()

    try:
        async with trio.open_nursery() as nursery:
            for call in step.calls:
                await free.acquire()
                await trio.lowlevel.checkpoint_if_cancelled()
                emit(ToolStartEvent(step.turn, call))
                nursery.start_soon(run_call, step.start_next(), name=f"llmcore tool {call.name}")
    except BaseException as interruption:
        leaving = main_leaf(interruption)
        for overtaken in defects:
            logger.error("a tool failed while its run was being cancelled", exc_info=overtaken)
    else:
        if not defects:
            return
        leaving, *later = defects
        for defect in later:
            leaving.add_note(f"Also: {defect}")
    raise leaving


async def _answer(step: ToolStep, call: ToolCall, environment: Environment) -> tuple[JSON, bool]:
    """What the model is told, and whether that is an error."""
    try:
        tool, context = step.handler(call)
        bound = tool.bind(call.input, context, environment.services)
    except ToolFailure as failure:
        return str(failure), True
    try:
        with trio.move_on_after(math.inf if tool.timeout is None else tool.timeout) as time_limit:
            returned = await _returned(tool, bound, environment)
    except Exception as error:
        if not all(isinstance(leaf, (ToolFailure, *tool.expected)) for leaf in leaves(error)):
            raise
        return "\n".join(_in_words(tool, leaf) for leaf in leaves(error)), True
    if time_limit.cancelled_caught:
        return f"The tool timed out after {tool.timeout:g} seconds.", True
    if isinstance(returned, ToolResult):
        return result_content(returned.content), returned.is_error
    return result_content(returned), False


async def _returned(tool: Tool, bound: Callable[[], object], environment: Environment) -> object:
    if tool.is_async:
        return await environment.settle(bound())
    # `tool_concurrency` is the limit; Trio's shared one would let a busy run starve the rest of the program.
    own_limiter = trio.CapacityLimiter(1)
    # In a tuple, because Trio refuses a function that returns a coroutine, as a lambda around an async one does.
    (returned,) = await trio.to_thread.run_sync(
        lambda: (bound(),), abandon_on_cancel=tool.abandon_on_cancel, limiter=own_limiter
    )
    return await environment.settle(returned)


def _in_words(tool: Tool, error: BaseException) -> str:
    describe = str if isinstance(error, ToolFailure) or tool.format_error is None else tool.format_error
    return str(describe(error)) or "The tool failed."
