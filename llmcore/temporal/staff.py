"""Finding a run's agent on a worker. Its next step may go to any other, which must find the same one."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from llmcore.agents.agent import Agent, derived, with_call_options
from llmcore.agents.resolving import resolve_step
from llmcore.agents.steering import Switch
from llmcore.agents.team import in_charge, sub_agents
from llmcore.errors import HookError, InvalidRequestError, LLMError, bad_argument
from llmcore.limits.retry import Retry
from llmcore.provider import Model
from llmcore.runs import RunState
from llmcore.runs.driving import in_charge_of, with_choice
from llmcore.runs.request_options import handlers_in
from llmcore.runs.stop import as_stop_when
from llmcore.tools import as_tools
from llmcore.values import JSONObject, Request

from .contract import refuse_functions

AgentFor: TypeAlias = Callable[[str, JSONObject], Agent[Any] | Model | Awaitable[Agent[Any] | Model]]
"""`(run_id, metadata)`, sync or async."""


class Staff:
    """The arguments of `activities` that make an agent."""

    def __init__(self, given: Model | Agent | AgentFor, models: object, options: Mapping[str, Any]) -> None:
        if not isinstance(models, Mapping) or not all(
            type(k) is str and isinstance(v, Model) for k, v in models.items()
        ):
            raise bad_argument("models must be a mapping of names to models")
        self._models: Mapping[str, Model] = dict(models)
        self._options = options
        self._source = given if callable(given) else self._equipped(given)

    async def agent_of(self, run: Request) -> Agent:
        """`run` has the outermost run's `id` and `metadata`."""
        if isinstance(self._source, Agent):
            return self._source
        try:
            found = self._source(run.id or "", dict(run.metadata))
            agent = await found if inspect.isawaitable(found) else found
        except LLMError:
            raise
        except Exception as error:  # As when the tenants' database is away.
            problem = f"the function that gives the run's agent failed with {error!r}"
            raise HookError(problem, stage="hook", retryable=True) from error
        return self._equipped(agent)

    def following(self, agent: Agent, choice: str) -> tuple[Agent, str]:
        """The agent, and the state's word for a `Switch` as that agent knows it. The word may be a name in `models`."""
        name, _, model = choice.partition("@")
        if (known := self._models.get(model)) is None:
            return agent, choice
        return derived(agent, handoffs=(known, *agent.handoffs)), f"{name}@{known}"

    def state_after(self, agent: Agent, switch: Switch, word: str) -> RunState[Any]:
        """`word` is for the last `Switch` before this one. Refuses a change that another worker could not follow."""
        refuse_functions(switch.state.stop_when)
        if switch.model is not None:
            word = self._word_for(agent, in_charge_of(switch.state), switch.model)
        known = in_charge(*self.following(agent, word)).tools
        for unknown in handlers_in(as_tools(switch.tools or ())).keys() - known.keys():
            raise HookError(f"between_turns switched to the tool {unknown!r}; add it to tools=", stage="hook")
        return with_choice(switch.state, word)

    def _word_for(self, agent: Agent, choice: str, target: Agent | Model) -> str:
        """A state knows a model by its provider and id, which two that differ in their settings share."""
        wanted, name = target if isinstance(target, Model) else target.model, choice.partition("@")[0]
        for word in (choice, name, *(f"{name}@{each}" for each in self._models)):
            with suppress(InvalidRequestError):
                if in_charge(*self.following(agent, word)).model == wanted:
                    return word
        advice = "list it in the Agent's handoffs, or add that model to models="
        raise HookError(f"between_turns switched to {target}; {advice}", stage="hook")

    def _equipped(self, given: Model | Agent) -> Agent:
        agent = resolve_step(given, dict(self._options), also=["between_turns"])
        for inner in sub_agents(agent):
            if (condition := inner._given.get("stop_when")) is not None:
                refuse_functions(as_stop_when(condition))
        if agent._local.get("retry") is None:
            agent = with_call_options(agent, {"retry": Retry(max_attempts=1)})
        return derived(agent, handoffs=(*agent.handoffs, *self._models.values()))
