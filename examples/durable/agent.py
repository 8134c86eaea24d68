"""The agent's loop, as a Temporal workflow.

Temporal replays this code to resume a run, so it does no I/O: it needs only llmcore's values and their JSON form.
"""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

with workflow.unsafe.imports_passed_through():
    from llmcore import GenerateResult, LLMError, Message, Request, ToolExecution, TurnResult, schema

TASK_QUEUE = "llmcore-agent"
MAX_TURNS = 20


async def step(activity: str, *arguments: object) -> str:
    """The JSON that an activity returns. Once it is recorded, no worker runs that step again."""
    stored: str = await workflow.execute_activity(
        activity,
        args=arguments,
        start_to_close_timeout=timedelta(minutes=30),
        heartbeat_timeout=timedelta(seconds=10),  # How long a dead worker goes unnoticed.
        retry_policy=RetryPolicy(maximum_attempts=6),
    )
    return stored


@workflow.defn(failure_exception_types=[LLMError])
class Agent:
    """What `llmcore.generate` does, with each turn and each tool call as a recorded step."""

    @workflow.run
    async def run(self, stored_request: str) -> str:
        """From a stored `Request` to a stored `GenerateResult`."""
        request = schema.loads(stored_request, Request)
        turns: list[TurnResult] = []
        executions: list[ToolExecution] = []
        for number in range(1, MAX_TURNS + 1):
            turn = schema.loads(await step("take_turn", schema.dumps(request)), TurnResult)
            turns.append(turn)
            request = request.extend(turn.message)
            if turn.tool_calls:
                running = [step("run_tool", schema.dumps(call), number) for call in turn.tool_calls]
                done = [schema.loads(stored, ToolExecution) for stored in await asyncio.gather(*running)]
                executions += done
                request = request.extend(Message.tool(*(execution.result for execution in done)))
            if not turn.needs_continuation:
                break
        result = GenerateResult(
            turns=turns,
            tool_executions=executions,
            messages=request.messages,
            stop_reason="max-turns" if turn.needs_continuation else "completed",
        )
        return schema.dumps(result)
