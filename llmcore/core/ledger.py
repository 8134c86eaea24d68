"""The record of a call: what has been done and paid for, and what is still open.

A turn's events are recorded as the consumer takes them, so the record never runs ahead of what it was shown. Tools
are recorded as they really start and finish, because their effects are real whether or not anybody has looked.
"""

from llmcore.errors import InvalidProviderOutputError, LLMError
from llmcore.provider import Context
from llmcore.values import (
    FinishEvent,
    GenerateResult,
    Message,
    Progress,
    StopReason,
    ToolExecution,
    TurnEvent,
    TurnResult,
)
from llmcore.values.usage import sum_usage

from .call import Call, Route
from .fold import TurnFold
from .tool_step import ToolStep
from .trace import Trace


class Ledger:
    """`route`, `context` and `trace` say where the call is now. `fold` and `step` belong to the latest turn."""

    def __init__(self, call: Call) -> None:
        self.route = call.routes[0]
        self.context = self.route.context(1, self.route.request)
        self.trace = Trace(())
        self.fold: TurnFold | None = None
        self.step = ToolStep((), {}, (), 0)
        self.turns: list[TurnResult] = []
        self.result: GenerateResult | None = None
        self._tools = call.tools
        self._history = self.route.request.messages
        self._executions: tuple[ToolExecution, ...] = ()
        self._invalid_output: InvalidProviderOutputError | None = None

    @property
    def messages(self) -> tuple[Message, ...]:
        return self._history + self.step.answers()

    @property
    def turn_is_over(self) -> bool:
        return len(self.turns) == self.context.turn

    def enter(self, route: Route, context: Context) -> None:
        """Begin a turn, or take it to another model."""
        self.route, self.context, self.trace, self.fold = route, context, Trace(route.model.patches), None

    def record(self, event: TurnEvent) -> None:
        assert self.fold is not None
        if type(event) is not FinishEvent:
            self.fold.add(event)
            return
        result = self.fold.result(event)
        try:
            result = self.fold.with_output(result)
        except InvalidProviderOutputError as error:
            self._invalid_output = error
        self.turns.append(result)
        self._history = (*self.messages, result.message)
        self._executions += self.step.executions
        # A tool that a request hook took away is not on offer, whatever the model remembers.
        offered = {definition.name for definition in self.fold.outbound.context.original.function_tools}
        tools = {name: tool for name, tool in self._tools.items() if name in offered}
        self.step = ToolStep(result.tool_calls, tools, self._history, len(self.turns))

    def last_turn(self) -> TurnResult:
        """The turn that just finished. Raises `InvalidProviderOutputError` if its output was due and is no good."""
        if self._invalid_output:
            raise self._invalid_output
        return self.turns[-1]

    def finish(self, reason: StopReason) -> GenerateResult:
        executions = self._executions + self.step.executions
        self.result = GenerateResult(
            turns=self.turns, tool_executions=executions, messages=self.messages, stop_reason=reason
        )
        return self.result

    def progress(self) -> Progress:
        unfinished = None if self.turn_is_over else self.fold
        return Progress(
            turns=self.turns,
            tool_executions=self._executions + self.step.executions,
            usage=sum_usage([turn.usage for turn in self.turns] + ([unfinished.usage] if unfinished else [])),
            messages=self.messages,
            partial=unfinished.partial() if unfinished else None,
            pending_calls=self.step.pending,
            interrupted_calls=self.step.interrupted,
        )

    def annotate(self, error: LLMError) -> LLMError:
        """Fill in where the call was when the error ended it."""
        error.provider = error.provider or self.context.provider
        error.model = error.model or self.context.model
        error.turn = error.turn or self.context.turn
        error.patch_trace = error.patch_trace or self.trace.entries()
        error.progress = self.progress()
        return error
