"""A run in this process: do what the state lists, and give it each outcome. Taking an event never changes the state."""

import copy
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import attrs
import trio

from llmcore.agents.agent import MAX_DEPTH, Agent
from llmcore.agents.binding import output_for
from llmcore.agents.resolving import check_run, check_services
from llmcore.agents.team import agent_under, in_charge
from llmcore.environment import current_environment
from llmcore.errors import LLMError, ToolExecutionError, bad_argument
from llmcore.limits.meter import never_used_up, running_meters
from llmcore.runs import ApproveStep, AskModelStep, CallToolStep, RunState, Step, ToolOutcome, driving
from llmcore.runs.sub_agents import WHY_SHORT
from llmcore.tools import Output
from llmcore.values import GenerateResult, Progress, RunFinishEvent, RunStartEvent, ToolCall, TurnResult
from llmcore.values.usage import NOTHING, sum_usage

from .announcer import Announcer
from .asking import ask_model, bound_ask
from .calls.binding import SubAgentStep, bound_call
from .calls.tool_run import ToolRun, first_of, step_tasks
from .deadlines import TimeLimit
from .steering import Steering
from .telemetry import telemetry_for
from .turn import turn_for
from .turn_record import TurnRecord
from .work import Work


class Run(Work):
    """`state` has all that is settled, and `_running` the steps that are under way."""

    def __init__(self, agent: Agent, state: RunState[Any]) -> None:
        self._adopt(agent, state)
        super().__init__(self.agent, driving.ask_step(state))
        self.final: GenerateResult | None = None
        self._running: dict[str, TurnRecord | ToolRun] = {}
        self._finishes = trio.lowlevel.ParkingLot()
        self._is_steered = False
        self._has_news = False  # Whether a step has finished since the consumer last asked for more.
        self._unannounced_turns = 0  # They are in the state, and their `turn-finish` waits for a write.
        self._whole_turns: dict[int, TurnResult] = {}
        self._failures: list[LLMError] = []
        self._ending: LLMError | None = None

    def _adopt(self, agent: Agent, state: RunState[Any]) -> None:
        self.state, self._first, self.agent = state, agent, in_charge(agent, driving.in_charge_of(state))
        self._may_decide = any(
            driving.open_steps(state)
        )  # Whether the consumer has yet to see calls that it may refuse.

    def begin(self) -> AbstractContextManager[object]:
        check_services(self.agent, current_environment().services)
        if len(meters := running_meters()) >= MAX_DEPTH:
            problem = f"runs are nested more than {MAX_DEPTH} deep; does a tool start a run that calls it again?"
            raise bad_argument(problem)
        if meters:
            meters[-1].stopped_short.pop(_last_calls(self.state), None)
        self._telemetry = telemetry_for(current_environment())
        self._announcer = Announcer(self.outlet, self._telemetry, self.state)
        return self._telemetry.run(self)

    async def do(self) -> None:
        self.outlet.put([RunStartEvent()])
        while (move := await self._next_move()) != "end":
            if move == "steer":
                await self._steer()
                continue
            assert move != "wait", "nothing is running"
            if isinstance(move[0], AskModelStep) and not move[0].terms.parents:
                await self._ask(TurnRecord(self.agent, move[0]))
            else:
                await self._answer_calls(move)
        if self.state.error:
            raise self._error()
        self.final = self._concluded()
        await self.close()  # Whoever hears of the end may start the next run at once.
        self.outlet.put([RunFinishEvent(self.final)])

    async def save(self) -> bool:
        """Store the state, before anything that depends on it happens. Says whether other tasks ran meanwhile."""
        return False  # Only a run with a journal stores it.

    async def _next_move(self) -> driving.Move:
        """Tools have effects and turns cost money, so none starts until the consumer has seen all before it."""
        while True:
            await trio.lowlevel.checkpoint_if_cancelled()
            state = self.state
            if self._unannounced_turns:
                return "wait"
            if self._may_decide and not state.error:
                await self.outlet.demanded()
                self._may_decide = False
                continue
            move = self._move()
            if isinstance(move, list) and all(isinstance(step, CallToolStep) for step in move):
                return move  # The state is saved as they begin.
            if await self.save():
                continue
            self._announcer.calls_finish(state)
            if move in ("wait", "end") or not self._has_news:
                return move
            self._has_news = False
            await self.outlet.demanded()
            await trio.lowlevel.checkpoint_if_cancelled()
            if self.state is state and not self._running:
                return move

    def _move(self) -> driving.Move:
        """A sub-agent's turn waits if running steps have spent what is left. The state stops it once they finish."""
        move = driving.next_move(
            self.state, self._running, may_steer=bool(self.agent._policies) and not self._is_steered
        )
        if isinstance(move, str) or not self._running:
            return move
        return [step for step in move if isinstance(step, CallToolStep) or not self._is_used_up(step)] or "wait"

    async def _answer_calls(self, steps: list[AskModelStep | CallToolStep]) -> None:
        """Do the steps of a turn's calls and their sub-agents, each in a task, until none is running."""
        async with step_tasks(self._failures) as nursery:
            await self._start(steps, nursery)
            while self._is_busy():
                move = await self._next_move()
                if self._is_busy() and move == "wait":
                    await self._finishes.park()
                elif isinstance(move, list) and not driving.is_between_turns(self.state):
                    await self._start(move, nursery)
        if nursery.cancel_scope.cancel_called:  # By a tool's defect. The calls that it cut off stay in `_running`.
            raise self._error()

    async def _start(self, steps: list[AskModelStep | CallToolStep], nursery: trio.Nursery) -> None:
        for step in steps:
            if isinstance(step, AskModelStep):
                self._start_sub_agents_turn(step, nursery)
        if calls := [step for step in steps if isinstance(step, CallToolStep)]:
            await self._begin(calls)
            for step in calls:
                self._start_call(step, nursery)

    async def _begin(self, steps: list[CallToolStep]) -> None:
        for step in steps:
            self.state = self.state.begin(step)
        written = self.state
        try:
            await self.save()
            await trio.lowlevel.checkpoint_if_cancelled()
        except BaseException:
            for step in [step for step in steps if not step.begun]:
                self.state = driving.not_begun(self.state, step)
            raise
        self._announcer.calls_finish(written)

    def _start_sub_agents_turn(self, step: AskModelStep, nursery: trio.Nursery) -> None:
        try:
            record = self._running[step.key] = TurnRecord(*bound_ask(agent_under(self.agent, step), step))
        except LLMError as error:
            self._settle(step, error)
        else:
            nursery.start_soon(self._ask, record, name=f"llmcore agent {step.path[-1]}")

    def _start_call(self, step: CallToolStep, nursery: trio.Nursery) -> None:
        running: ToolRun | ToolOutcome | LLMError
        try:
            running = bound_call(agent_under(self.agent, step), step, partial(self._is_used_up, step))
        except LLMError as error:
            running = error
        if isinstance(running, ToolRun):
            self._running[step.key] = running
            self._announcer.call_starts(self.state, step, is_sub_agent=isinstance(running, SubAgentStep))
            nursery.start_soon(self._call, running, nursery, name=f"llmcore tool {step.call.name}")
        else:
            self._settle(step, running)

    async def _ask(self, record: TurnRecord) -> None:
        step, failure, is_own = record.step, None, not record.step.terms.parents
        record.is_used_up = partial(self._is_used_up, step)
        outlet = await self._announcer.turn_starts(self.state, record)
        self._running[step.key] = record
        try:
            if is_own:
                await ask_model(turn_for(record, outlet, self.timeout), record)
            else:
                with (timeout := TimeLimit("timeout", record.agent._timeout)).running():
                    sooner = min(timeout, self.timeout, key=lambda limit: limit.scope.deadline)
                    await ask_model(turn_for(record, outlet, sooner), record)
        except LLMError as error:
            if is_own and not self.agent._policies:
                raise  # The consumer gets it after the events before it, and it is in the state from then on.
            await outlet.demanded()
            self._failures.append(failure := error)
        finally:
            record.is_used_up = never_used_up  # A cycle would leave the whole run to the garbage collector.
            if not is_own:
                record.close()
        self._move_on(_told_of_turn(self.state, record, failure))
        del self._running[step.key]
        if turn := record.result:
            if not self.outlet.is_collected:  # Whoever reads on may take long, and the turn is paid for.
                self._unannounced_turns += 1
                await self.save()
                self._unannounced_turns -= 1
            if is_own:
                self._whole_turns[step.turn] = turn
            self._may_decide |= bool(turn.tool_calls)
            self._announcer.turn_finishes(step, driving.last_turn_as_run(self.state, step, turn))
        self._has_finished_a_step()

    async def _call(self, running: ToolRun, nursery: trio.Nursery) -> None:
        step = running.step
        try:
            await running.perform(self._telemetry, self._announcer.outlet_for(step), nursery)
        finally:
            outcome = running.outcome
            if isinstance(outcome, LLMError) and nursery.cancel_scope.cancel_called:
                self._failures.append(outcome)  # Another call's defect was cancelling it, so it counts as cut off.
            elif outcome:
                del self._running[step.key]
                self._settle(step, outcome)
            if isinstance(outcome, ToolExecutionError) and self.state.error:  # A sub-agent's end may have absorbed it.
                nursery.cancel_scope.cancel()
        if not isinstance(outcome, LLMError):
            written = self.state  # Another call may finish meanwhile.
            await self.save()
            self._announcer.calls_finish(written)

    def _settle(self, step: Step, outcome: Any) -> None:
        if isinstance(outcome, LLMError):
            self._failures.append(outcome)
        self._move_on(self.state.advance(step, outcome))
        self._has_finished_a_step()

    def _move_on(self, state: RunState[Any]) -> None:
        self.state = driving.unreviewed(state) if self.agent._policies else state

    async def _steer(self) -> None:
        steering = Steering(self._first, self.state, self.agent)

        def take_over() -> None:
            if events := steering.state.steerings[len(self.state.steerings) :]:
                self.outlet.put(events)
            self.state, self._first, self.agent = steering.state, steering.first, steering.agent

        async def save() -> None:
            take_over()
            await self.save()
            steering.state = self.state

        try:
            await steering.run(save)
        finally:
            take_over()
        self.state, self._is_steered = driving.reviewed(self.state), True
        if steering.has_changed:
            check_run(self.agent, self.state)
        if not self.state.error:
            self._failures.clear()

    def _is_busy(self) -> bool:
        return bool(self._running or self._unannounced_turns)

    def _has_finished_a_step(self) -> None:
        self._has_news, self._is_steered = True, False
        if self._finishes:
            self._finishes.unpark_all()

    def _is_used_up(self, step: Step) -> bool:
        """Whether any run around the step has reached its limit. A tool may ask this from another thread."""
        state, parents = self.state, step.terms.parents
        running = list(self._running.values())
        for depth in range(len(parents) + 1):
            keys = [call.key for call in parents[:depth]]
            under = [each for each in running if [call.key for call in each.step.terms.parents[:depth]] == keys]
            if driving.is_used_up(
                driving.run_under(state, parents[:depth]), sum((each.tally for each in under), NOTHING)
            ):
                return True
        return False

    # What a stream can say and do

    def unstarted_step(self, call: ToolCall | ApproveStep | CallToolStep) -> ApproveStep | CallToolStep | None:
        """The step of a call that a stream is to approve or refuse; `None` if it is settled without running."""
        asked = call if isinstance(call, ToolCall) else getattr(call, "call", None)
        if isinstance(asked, ToolCall) and self.final is None:
            step = driving.step_of_call(self.state, asked)
            if step and step.key not in self._running and not getattr(step, "begun", False):
                return step
            if self._announcer.never_started(asked):
                return None
        problem = "call must be one that has not started: decide at its turn-finish event, or later on the run's state"
        raise bad_argument(problem)

    def result(self) -> Any:
        return self.final

    def is_over(self) -> bool:
        if (turn := self.record.result) is None or turn.tool_calls or self.agent._policies:
            return False
        return not self._with_turns().steps

    def snapshot(self) -> RunState[Any]:
        """The state as it would be if the process ended now: a call that is running counts as cut off."""
        state = self._with_turns(self._ending)
        for running in [each for each in self._running.values() if isinstance(each, ToolRun)]:
            step, spent = running.step, running.meter.total()
            if outcome := running.if_cut_off():
                state = state.advance(step, outcome)
            else:
                state = driving.charged_for(state, step, spent)
        return driving.abandoned(state, None, self._ending)

    def progress(self) -> Progress:
        done, snapshot = driving.progress_of(self._with_turns()), self.snapshot()
        unfinished = None if self.record.result else self.record.fold
        return attrs.evolve(
            done,
            turns=self._with_whole_traces(done.turns),
            usage=sum_usage([done.usage, unfinished.usage]) if unfinished else done.usage,
            partial=unfinished.partial() if unfinished else None,
            extra=driving.progress_of(snapshot).extra,
            state=snapshot,
        )

    def annotate(self, error: LLMError) -> LLMError:
        self._ending = self.record.locate(error)
        return super().annotate(error)

    def _with_turns(self, error: LLMError | None = None) -> RunState[Any]:
        """The state, told of the turns that are under way as far as they have got."""
        state = self.state
        for record in [each for each in self._running.values() if isinstance(each, TurnRecord)]:
            state = _told_of_turn(state, record, None if record.step.path else error)
        return state

    def _error(self) -> LLMError:
        """The state's error as it was raised, with its traceback and notes."""
        kept = self.state.error
        assert kept is not None
        for at, failure in enumerate(self._failures):
            if failure.args == kept.args:
                later = [each for each in self._failures[at + 1 :] if isinstance(each, ToolExecutionError)]
                return first_of([failure, *later])
        error = copy.copy(kept)
        error.__cause__ = kept.__cause__
        return error

    def _concluded(self) -> GenerateResult:
        result = self.state.result
        *earlier, last = self._with_whole_traces(result.turns)
        if last.has_output and last._decoded is None:  # It was stored, and came back as JSON.
            output = output_for(self.agent, self.state.request)
            if output and output.decoder:
                last = attrs.evolve(last, decoded=(Output(output.given).decode(last.output_json),))
        reason = last.finish_reason if result.stop_reason == "completed" else result.stop_reason
        if reason in WHY_SHORT and (meters := running_meters()):
            meters[-1].stopped_short[_last_calls(self.state)] = reason
        return attrs.evolve(result, turns=(*earlier, last))

    def _with_whole_traces(self, turns: tuple[TurnResult, ...]) -> list[TurnResult]:
        known = self._whole_turns | ({self.record.step.turn: self.record.result} if self.record.result else {})
        whole = [known.get(number, turn) for number, turn in enumerate(turns, 1)]
        return [
            ours if ours.message is turn.message else attrs.evolve(turn, patch_trace=ours.patch_trace)
            for ours, turn in zip(whole, turns, strict=True)
        ]


def _told_of_turn(state: RunState[Any], record: TurnRecord, error: LLMError | None) -> RunState[Any]:
    step = record.step
    if record.result:
        state = state.advance(step, record.outcome())
        return driving.failed_under(state, step, error) if error else state
    if error:
        return state.advance(step, record.as_outcome(error))
    return driving.charged_for(state, step, record.own_progress().extra)


def _last_calls(state: RunState[Any]) -> tuple[str | None, ...]:
    """What tells a run that stopped from any other, however it has been stored or approved since."""
    return tuple(call.key for turn in state.turns[-1:] for call in turn.tool_calls)
