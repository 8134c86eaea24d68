"""One turn's tool calls: what may answer them, and how far each has got."""

from collections.abc import Mapping, Sequence

from llmcore.errors import InvalidRequestError, ToolExecutionError
from llmcore.tools import Tool, ToolContext, ToolFailure
from llmcore.values import JSON, Message, ToolCall, ToolExecution, ToolResult


class ToolStep:
    """Calls are addressed by position, so results keep the model's order however the tools are timed."""

    def __init__(
        self, calls: Sequence[ToolCall], tools: Mapping[str, Tool], messages: tuple[Message, ...], turn: int
    ) -> None:
        self.calls = calls
        self.turn = turn
        self._tools = tools
        self._messages = messages
        self._started = 0
        self._refusals: dict[str, str] = {}
        self._executions: list[ToolExecution | None] = [None] * len(calls)

    @property
    def executions(self) -> tuple[ToolExecution, ...]:
        return tuple(filter(None, self._executions))

    @property
    def pending(self) -> Sequence[ToolCall]:
        return self.calls[self._started :]

    @property
    def interrupted(self) -> list[ToolCall]:
        return [call for call, done in zip(self.calls[: self._started], self._executions, strict=False) if not done]

    def answers(self) -> tuple[Message, ...]:
        """The tool message with the results so far, if there are any."""
        results = [execution.result for execution in self.executions]
        return (Message.tool(*results),) if results else ()

    def refuse(self, call: ToolCall, reason: str) -> None:
        if call not in self.pending:
            raise InvalidRequestError("call must be one that has not started: refuse it at its turn-finish event")
        if not (isinstance(reason, str) and reason.strip()):
            raise InvalidRequestError("reason must be text that tells the model why")
        self._refusals[call.id] = reason

    def start_next(self) -> int:
        self._started += 1
        return self._started - 1

    def finish(self, position: int, content: JSON, is_error: bool, duration: float) -> ToolExecution:
        call = self.calls[position]
        execution = ToolExecution(call, ToolResult(call.id, call.name, content, is_error), self.turn, duration)
        self._executions[position] = execution
        return execution

    def handler(self, call: ToolCall) -> tuple[Tool, ToolContext]:
        """The tool for a call. Raises `ToolFailure` if it was refused, or names a tool that was not offered."""
        if call.id in self._refusals:
            raise ToolFailure(self._refusals[call.id])
        if call.name not in self._tools:
            raise ToolFailure(
                f"There is no tool named {call.name!r}. The tools are: {', '.join(self._tools) or 'none'}."
            )
        return self._tools[call.name], ToolContext(call, self.turn, self._messages)

    def defect(self, call: ToolCall, cause: BaseException) -> ToolExecutionError:
        advice = "to show such failures to the model, raise ToolFailure or list them in expected="
        error = ToolExecutionError(
            f"the tool {call.name!r} raised {cause!r}; {advice}", call=call, turn=self.turn, stage="tool"
        )
        error.__cause__ = cause
        return error
