"""The run machine: the turn machine in a loop, with the tools in between."""

from llmcore.values import RunFinishEvent, RunStartEvent, StopReason, TurnFinishEvent, TurnResult, TurnStartEvent

from .call import Call
from .effects import AwaitDemand, Emit, Machine, RunTools, TakeTurn
from .ledger import Ledger
from .stop import stop_reason
from .turn import turn


def run(call: Call, ledger: Ledger) -> Machine[None]:
    """Take turns until the model is done or `stop_when` holds.

    Tools have effects and turns cost money, so neither starts until the consumer has seen all that came before it
    and asks for more.
    """
    yield Emit(RunStartEvent())
    reason: StopReason | None = None
    while reason is None:
        if ledger.turns:
            yield AwaitDemand()
        number = len(ledger.turns) + 1
        yield Emit(TurnStartEvent(number))
        result: TurnResult = yield TakeTurn(turn(call, ledger))
        yield Emit(TurnFinishEvent(number, result))
        if result.tool_calls:
            yield AwaitDemand()
            yield RunTools(ledger.step)
        reason = stop_reason(call.stop_when, ledger.progress()) if result.needs_continuation else "completed"
    yield Emit(RunFinishEvent(ledger.finish(reason)))
