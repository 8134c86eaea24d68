"""What a run asks for, which is a step, and what it is told in return, which is an outcome."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

from attrs import field, frozen

from llmcore.errors import LLMError, bad_argument, checking_arguments
from llmcore.values import (
    CallStatus,
    JSONObject,
    Message,
    Request,
    Spend,
    ToolCall,
    ToolDefinition,
    ToolExecution,
    ToolResult,
    TurnResult,
    WaitsFor,
)
from llmcore.values.copying import evolve

from .stop import UNLIMITED, Allowance

if TYPE_CHECKING:
    from .state import RunState

Permission: TypeAlias = Literal["ready", "approved", "approval", "result"]
"""An unanswered call may run, may run and has been approved, or waits for one of two things."""


@frozen(kw_only=True)
class Terms:
    """What `perform` and `advance` must know of the run that a step comes from.

    Attributes:
        parents: The calls to the sub-agents that the step is under, from the outermost.
        in_charge: For the outermost run and then each of those, what a `Switch` chose.
        safeguards: What the step must not be done without.
        allowance: The step's share of what the limits leave, which binds the model calls inside it.
        tries: How often the step has been tried, which tells one try's error from the next one's.
    """

    parents: tuple[ToolCall, ...] = ()
    in_charge: tuple[str, ...] = ()
    safeguards: tuple[str, ...] = ()
    allowance: Allowance = UNLIMITED
    tries: int = 0


NO_TERMS = Terms()


@frozen(kw_only=True)
class _Step:
    terms: Terms = field(default=NO_TERMS, eq=False, repr=False)

    @property
    def path(self) -> tuple[str, ...]:
        """The names of the sub-agents that the step is under, from the outermost. It is empty for the run's own."""
        return tuple([call.name for call in self.terms.parents])


@frozen(kw_only=True)
class AskModelStep(_Step):
    """Take one provider turn.

    Attributes:
        turn: The number of the turn, from 1.
        key: Unique in the run, and the same on every replay.
        request: What to send.
        passed_over: The models, as `provider:id`, that a fallback has taken over from.
        keeps_default_tools: Whether the request's tools add to the model's default ones, rather than replace them.
        needs_prices: Whether the run has a cost limit, so that a model without prices is refused.
        previous: The run's turn before this one, if there was one.
    """

    type: ClassVar[Literal["ask-model"]] = "ask-model"
    turn: int
    key: str
    request: Request = field(repr=False)
    passed_over: tuple[str, ...] = field(default=(), converter=tuple[str, ...])
    keeps_default_tools: bool = True
    needs_prices: bool = False
    previous: TurnResult | None = field(default=None, eq=False, repr=False)


@frozen(kw_only=True)
class CallToolStep(_Step):
    """Run one local tool.

    Attributes:
        turn: The turn in which the model made the call.
        key: The call's own, and the same on every replay, so it can serve as an idempotency key.
        call: The call, with its arguments as they were approved.
        definition: What the handler must fit, unless the run has dropped the tool since.
        messages: The history through that turn, for the tool's `ToolContext`.
        approved: Whether the call has the approval that its tool may need.
        begun: Whether the call may already have started. See `RunState.begin`.
        run: A sub-agent's run, if this step is to call that agent's `between_turns` or `stop_when`.
    """

    type: ClassVar[Literal["call-tool"]] = "call-tool"
    turn: int
    key: str
    call: ToolCall
    definition: ToolDefinition | None = field(default=None, repr=False)
    messages: tuple[Message, ...] = field(default=(), converter=tuple[Message, ...], repr=False)
    approved: bool = False
    begun: bool = False
    run: "RunState | None" = field(default=None, repr=False)


@frozen(kw_only=True)
class ApproveStep(_Step):
    """Get an answer from outside the run, such as from a person.

    Attributes:
        turn: The turn in which the model made the call.
        key: Unique in the run, and the same on every replay.
        call: The call, with the arguments that the tool would get.
        waits_for: `"approval"` is settled by `RunState.approve`. `"result"` is for a tool that runs elsewhere, and is
            settled by giving `RunState.advance` its `ToolResult`. `RunState.refuse` settles either.
    """

    type: ClassVar[Literal["approve"]] = "approve"
    turn: int
    key: str
    call: ToolCall
    waits_for: WaitsFor = "approval"


Step: TypeAlias = AskModelStep | CallToolStep | ApproveStep
"""Something that a run needs done."""


@frozen
class TurnOutcome:
    """What came of an `ask-model` step.

    Attributes:
        turn: The finished turn. Its trace has only the patches that changed something.
        passed_over: The models that a fallback has taken over from.
        withheld: The tools that the step had and the turn did not offer, as when a hook removed them.
        standings: What the tools' handlers say of the turn's calls, by call id, where that is more than their
            definitions say.
        complaint: What is wrong with the turn's output, if the model is to be asked again.
        answer_only: The model ended in prose because tools kept it from using its output format, so the next turn
            goes without them. That does not count among the output's `retries`.
        extra: What the step spent beside its turn, as on an attempt that broke off.
        inputs: The repaired arguments of the calls that needed a repair, by call id.
        runs: The first state of each sub-agent that the turn calls. Its `id` is the call's key.
        safeguards: What the step was done with, which the run must keep.
        native: The `provider=` options that it was done with, which stay with the run too.
    """

    type: ClassVar[Literal["turn-outcome"]] = "turn-outcome"
    turn: TurnResult
    passed_over: tuple[str, ...] = field(default=(), kw_only=True, converter=tuple[str, ...])
    withheld: tuple[str, ...] = field(default=(), kw_only=True, converter=tuple[str, ...])
    standings: Mapping[str, Permission] = field(factory=dict, kw_only=True, hash=False)
    complaint: str | None = field(default=None, kw_only=True)
    answer_only: bool = field(default=False, kw_only=True)
    extra: Spend | None = field(default=None, kw_only=True)
    inputs: Mapping[str, JSONObject] = field(factory=dict, kw_only=True, hash=False)
    runs: "tuple[RunState, ...]" = field(default=(), kw_only=True, repr=False)
    safeguards: tuple[str, ...] = field(default=(), kw_only=True)
    native: Mapping[str, JSONObject] = field(factory=dict, kw_only=True, hash=False, repr=False)


@frozen
class ToolOutcome:
    """What came of a `call-tool` step: the fields of a `ToolExecution` that the step does not already hold.

    `safeguards` names what the call was done with, which the run must keep.
    """

    type: ClassVar[Literal["tool-outcome"]] = "tool-outcome"
    result: ToolResult
    duration: float = 0.0
    status: CallStatus = field(default="answered", kw_only=True)
    extra: Spend | None = field(default=None, kw_only=True)
    safeguards: tuple[str, ...] = field(default=(), kw_only=True, eq=False)


@frozen
class AgentOutcome:
    """What came of a `call-tool` step for a sub-agent: its `run` as it starts, or as its `between_turns` changed it."""

    type: ClassVar[Literal["agent-outcome"]] = "agent-outcome"
    run: "RunState | None" = None


Outcome: TypeAlias = TurnOutcome | ToolOutcome | AgentOutcome | LLMError
"""What `perform` returns or raises. Load a stored one with `schema.loads(text, Outcome)`."""


def step_key(run_id: str | None, turn: int, kind: str) -> str:
    return f"{'run' if run_id is None else run_id}/{turn}/{kind}"


def call_key(run_id: str | None, turn: int, position: int, call: ToolCall, kind: str = "call") -> str:
    """The call's own key. One that was stored or made without gets it from its place."""
    if call.key:
        return call.key
    # The id is the model's text, so it goes in as a digest.
    digest = hashlib.sha256(call.id.encode(errors="replace")).hexdigest()[:12]
    return step_key(run_id, turn, f"{kind}-{position}-{digest}")


def execution_of(call: ToolCall, turn: int, outcome: ToolOutcome) -> ToolExecution:
    return ToolExecution(call, outcome.result, turn, outcome.duration, status=outcome.status, extra=outcome.extra)


def error_outcome(call: ToolCall, text: str, status: CallStatus, extra: Spend | None = None) -> ToolOutcome:
    return ToolOutcome(ToolResult(call.id, call.name, text, is_error=True), status=status, extra=extra)


def tool_outcome(call: ToolCall, given: ToolOutcome | ToolResult | ToolExecution) -> ToolOutcome:
    """Any answer to a call, as an outcome. Raises `InvalidRequestError` if it is another call's, or is not JSON."""
    if isinstance(given, ToolResult):
        from llmcore.tools import result_content

        with checking_arguments():
            given = ToolOutcome(evolve(given, content=result_content(given.content)))
    elif isinstance(given, ToolExecution):
        given = ToolOutcome(given.result, given.duration, status=given.status, extra=given.extra)
    if given.result.id != call.id:
        raise bad_argument(f"the result answers the call {given.result.id!r:.80}, but the step is for {call.id!r:.80}")
    return given


def checked_input(definition: ToolDefinition | None, input: JSONObject) -> JSONObject:
    """A copy of edited arguments. Raises `InvalidRequestError` if they break the tool's schema."""
    from llmcore.tools import DecodeError, schema_decoder
    from llmcore.tools.plain import to_plain

    try:
        arguments: JSONObject = schema_decoder({"type": "object"})(to_plain(input))
        return schema_decoder(definition.input_schema)(arguments) if definition else arguments
    except DecodeError as error:
        raise bad_argument(f"input does not fit the tool: {error}") from None


def without_idle_patches(turn: TurnResult) -> TurnResult:
    """The turn with only the patches that changed something. The others are most of a short turn's size."""
    changed = [patch for patch in turn.patch_trace if patch.changed]
    return turn if len(changed) == len(turn.patch_trace) else evolve(turn, patch_trace=changed)
