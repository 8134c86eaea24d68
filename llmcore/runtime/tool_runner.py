"""Running one turn's tool calls at once."""

import math
from collections.abc import Callable

import trio

from llmcore.core.tool_step import ToolStep
from llmcore.errors import ToolExecutionError
from llmcore.tools import Tool, ToolFailure, result_content
from llmcore.values import JSON, RunEvent, ToolCall, ToolFinishEvent, ToolStartEvent

from .environment import Environment
from .telemetry import Telemetry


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
        except Exception as error:
            defects.append(step.defect(call, error))
            nursery.cancel_scope.cancel()
        else:
            emit(ToolFinishEvent(step.turn, execution))
            free.release()

    async with trio.open_nursery() as nursery:
        for call in step.calls:
            await free.acquire()
            await trio.lowlevel.checkpoint_if_cancelled()
            emit(ToolStartEvent(step.turn, call))
            nursery.start_soon(run_call, step.start_next(), name=f"llmcore tool {call.name}")
    if defects:
        raise defects[0]


async def _answer(step: ToolStep, call: ToolCall, environment: Environment) -> tuple[JSON, bool]:
    """What the model is told, and whether that is an error."""
    try:
        tool, context = step.handler(call)
        bound = tool.bind(call.input, context, environment.services)
        with trio.move_on_after(math.inf if tool.timeout is None else tool.timeout):
            return result_content(await _returned(tool, bound, environment)), False
        return f"The tool timed out after {tool.timeout:g} seconds.", True
    except ToolFailure as failure:
        return str(failure) or "The tool failed.", True


async def _returned(tool: Tool, bound: Callable[[], object], environment: Environment) -> object:
    try:
        if tool.is_async:
            return await environment.settle(bound())
        # `tool_concurrency` is the limit; Trio's shared one would let a busy run starve the rest of the program.
        unlimited = trio.CapacityLimiter(1)
        returned = await trio.to_thread.run_sync(bound, abandon_on_cancel=tool.abandon_on_cancel, limiter=unlimited)
        return await environment.settle(returned)
    except ToolFailure:
        raise
    except tool.expected as error:
        assert tool.format_error is not None
        raise ToolFailure(tool.format_error(error)) from error
