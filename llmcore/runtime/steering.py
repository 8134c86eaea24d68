"""Calling a run's `between_turns` functions, and going on from what they return."""

from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import trio

from llmcore.agents.agent import Agent, derived, safeguards_of
from llmcore.agents.binding import with_own_credentials
from llmcore.agents.resolving import with_new_output
from llmcore.agents.routes import route_after
from llmcore.agents.steering import BetweenTurns, Switch
from llmcore.agents.team import choice_of, handed_to, in_charge, name_among, request_after_handoff, with_limits_of
from llmcore.environment import current_environment
from llmcore.errors import BudgetExceededError, ContextOverflowError, HookError
from llmcore.limits.meter import Meter
from llmcore.provider import Model
from llmcore.runs import RunState, driving
from llmcore.runs.request_options import handlers_in
from llmcore.tools import as_tools
from llmcore.values.usage import NOTHING


class Steering:
    """`agent` is the one in charge, and `first` the one that the run began with. `state` is right at any moment."""

    def __init__(self, first: Agent, state: RunState[Any], agent: Agent | None = None) -> None:
        self.first, self.state = first, state
        self.agent = agent or in_charge(first, driving.in_charge_of(state))
        self.switched_to: Agent | Model | None = None
        self.has_changed = False

    async def run(self, save: Callable[[], Awaitable[None]] | None = None) -> None:
        """`save` is awaited between two policies, since the second may compact what the first has added."""
        stored = self.state.request
        if (request := with_own_credentials(self.agent, stored)) is not stored:  # A policy may call the model with it.
            self.state = driving.with_request(self.state, request)
        called = 0  # A hand-off may add policies, which are then due before its first turn.
        while called < len(self.agent._policies) and driving.is_between_turns(self.state):
            if called and save:
                await save()
            await self._apply(self.agent._policies[called])
            called += 1

    async def _apply(self, policy: BetweenTurns) -> None:
        before, name = self.state, getattr(policy, "__name__", type(policy).__name__)
        # It gets one model call even after the run's last turn has used up a limit, since it may guard the answer.
        meter: Meter = Meter(lambda: meter.tally is not NOTHING and driving.is_used_up(before, meter.tally))
        model = route_after(self.agent._routes, driving.ask_step(before).passed_over).model
        started = trio.current_time()
        try:
            with meter.running():
                returned = await current_environment().settle(policy(before, model))
            if not isinstance(returned, RunState | Switch | None):
                raise TypeError(f"it must return a RunState, a Switch or None, not {type(returned).__name__}")
            after = returned.state.replace() if isinstance(returned, Switch) else returned or before
            self.state = driving.steered(before, after, name, meter.total(), trio.current_time() - started)
        except BaseException as error:
            self.state = driving.abandoned(before, meter.total())
            if isinstance(error, Exception) and not isinstance(error, ContextOverflowError | BudgetExceededError):
                raise HookError(f"between_turns failed with {error!r}", stage="hook") from error
            raise
        if isinstance(returned, Switch):
            self._switch(returned, model)
        self.agent, self.state = with_new_output(self.agent, self.state)
        self.has_changed |= self.state is not before or isinstance(returned, Switch)

    def _switch(self, switch: Switch, model: Model) -> None:
        if switch.tools:
            handlers = handlers_in(as_tools(switch.tools))
            self.agent = derived(self.agent, tools={**self.agent.tools, **handlers})
            self.first = derived(self.first, tools={**self.first.tools, **handlers})
        if (target := switch.model) is None or target is model or self._is_in_charge(target):
            return
        before = safeguards_of(self.agent)
        choice = choice_of(target, self.first, driving.in_charge_of(self.state), self.agent.model)
        if (target if isinstance(target, Model) else target.model).provider != self.agent.model.provider:
            # As for a fallback: an overlay is written for one deployment, and may hold its credential.
            self.state = driving.with_request(self.state, attrs.evolve(self.state.request, http=None))
        if isinstance(target, Model):
            self.agent = handed_to(self.agent, target)
        elif target == self.first:
            self.agent, choice = self.first, ""
        else:
            self.agent = handed_to(self.first, target)
        if isinstance(target, Agent):
            self.state = driving.with_request(self.state, request_after_handoff(self.state.request, target))
            self.state = self.state.replace(stop_when=with_limits_of(target, self.state.stop_when))
        self.state, self.switched_to = driving.switched(self.state, choice, before, safeguards_of(self.agent)), target

    def _is_in_charge(self, target: Agent | Model) -> bool:
        chosen = driving.in_charge_of(self.state)
        return isinstance(target, Agent) and (
            name_among(self.first, target) == chosen if chosen else target == self.first
        )
