"""Finding the agent that a step belongs to: the one that a `Switch` put in charge, or a sub-agent."""

import hashlib
from collections.abc import Iterator
from itertools import zip_longest
from typing import TypeVar

import attrs

from llmcore.errors import ToolBindingError, bad_argument
from llmcore.provider import Model
from llmcore.runs import RunState, Step, StopWhen
from llmcore.runs.request_options import layered, with_native_under
from llmcore.runs.stop import StopCondition, as_stop_when
from llmcore.values import Request, ToolCall

from .agent import Agent, derived, merged_options, started, sub_agent_of

T = TypeVar("T")

_INHERITED = ("hooks", "retry", "turn_timeout")


def agent_for(agent: Agent, step: Step) -> Agent:
    """`agent` is that of the outermost run."""
    return agent_under(in_charge(agent, next(iter(step.terms.in_charge), None)), step)


def agent_under(agent: Agent, step: Step) -> Agent:
    """`agent` is the one in charge of the outermost run."""
    for name, chosen in zip_longest(step.path, step.terms.in_charge[1:]):
        agent = in_charge(called_by(agent, name), chosen)
    return agent


def called_by(parent: Agent, name: str) -> Agent:
    """The sub-agent of this name, which may do nothing that its parent's safeguards would stop."""
    if (agent := sub_agent_of(parent.tools.get(name))) is None:
        stage = "tool" if parent._is_declared else "options"
        raise ToolBindingError(f"the sub-agent {name!r} is missing; pass it in tools=", stage=stage)  # type: ignore[arg-type]
    inherited = {option: parent._local[option] for option in _INHERITED if option in parent._local}
    return derived(
        agent,
        local=merged_options(inherited, agent._local),
        wrappers=_joined(parent._wrappers, agent._wrappers),
        services={**parent.services, **agent.services},
    )


def sub_agent_run(parent: Agent, call: ToolCall, key: str) -> RunState:
    """The first state of the sub-agent for this call."""
    return started(called_by(parent, call.name), call.input["task"], None, {"id": key})


def in_charge(agent: Agent, chosen: str | None) -> Agent:
    """The agent after the `Switch` that a state remembers. It has the form that `choice_of` gives."""
    if not chosen:
        return agent
    name, _, model = chosen.partition("@")
    known = [*_handoffs(agent), agent]
    if name and name != agent.name:
        agent = _handed_to_the_one_named(agent, name)
    if model:
        models = [each if isinstance(each, Model) else each.model for each in known]
        agent = handed_to(
            agent, _found(model, [each for each in models if model in (str(each), _with_its_settings(each))])
        )
    return agent


def choice_of(target: Agent | Model, first: Agent, before: str, current: Model) -> str:
    """What a state remembers of a `Switch`. A model takes the turns of whichever agent is in charge."""
    if isinstance(target, Model):
        is_a_namesake = str(target) == str(current) and _with_its_settings(target) != _with_its_settings(current)
        return f"{before.partition('@')[0]}@{_with_its_settings(target) if is_a_namesake else target}"
    return name_among(first, target) or f"@{target.model}"


def name_among(first: Agent, target: Agent) -> str | None:
    """What tells the target from the agent that the run began with, and from that one's hand-offs."""
    others = [each for each in (first, *_handoffs(first)) if isinstance(each, Agent) and each != target]
    namesakes = [each for each in others if each.name == target.name]
    is_ambiguous = any(target.name or str(each.model) == str(target.model) for each in namesakes)
    return _variant_name(target) if is_ambiguous else target.name


def handed_to(agent: Agent, target: Agent | Model) -> Agent:
    """The run keeps its own safeguards, and gains the target's."""
    local = {name: value for name, value in agent._local.items() if name != "capabilities"}
    if isinstance(target, Model):
        return derived(agent, model=target, local=local)
    return derived(
        agent,
        model=target.model,
        name=target.name,
        local=merged_options(local, target._local),
        tools={**agent.tools, **target.tools},
        output=target._output,
        request=layered(attrs.evolve(agent._request, tools=()), target._request),
        given={**agent._given, "stop_when": with_limits_of(target, agent._given.get("stop_when"))},
        wrappers=_joined(agent._wrappers, target._wrappers),
        policies=_joined(agent._policies, target._policies),
        services={**agent.services, **target.services},
    )


def with_limits_of(target: Agent, condition: StopCondition | None) -> StopCondition | None:
    """A run's condition after a hand-off. The target's own counts the whole run, as any does."""
    if (own := target._given.get("stop_when")) is None or condition is None:
        return own or condition
    known = as_stop_when(condition)
    return known if as_stop_when(own) in (known, *known.conditions) else StopWhen.any(known, own)


def limits_of_the_team(agent: Agent) -> StopCondition | None:
    """The condition of a run that has been handed to each of the agent's hand-offs."""
    condition: StopCondition | None = agent._given.get("stop_when")
    for each in _handoffs(agent):
        if isinstance(each, Agent):
            condition = with_limits_of(each, condition)
    return condition


def request_after_handoff(request: Request, target: Agent) -> Request:
    """Its system text, tools and output replace the run's even if it has none. Its other settings go over the run's."""
    cleared = attrs.evolve(request, system=None, tools=(), tool_choice=None, output=None)
    return layered(cleared, with_native_under(attrs.evolve(target._request, messages=()), request))


def sub_agents(agent: Agent) -> Iterator[Agent]:
    """Each agent that this one can call, at any depth, as it would be called."""
    for name, tool in agent.tools.items():
        if sub_agent_of(tool):
            yield (inner := called_by(agent, name))
            yield from sub_agents(inner)


def _handed_to_the_one_named(agent: Agent, name: str) -> Agent:
    """A deploy may have changed a variant, and then the hand-off of its plain name is meant."""
    named = [each for each in _handoffs(agent) if isinstance(each, Agent) and each.name == name.partition("#")[0]]
    if not named and _variant_name(agent) == name:
        return agent
    exact = [each for each in named if _variant_name(each) == name]
    return handed_to(agent, _found(name, exact or named))


def _variant_name(agent: Agent) -> str:
    """`with_` keeps a name, so a variant is known by what it would bring to a run."""
    request = agent._request
    brings = (
        str(agent.model),
        [each.text for each in request.system or ()],
        [each.name for each in request.function_tools],
    )
    return f"{agent.name or 'agent'}#{_digest(ascii(brings))}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _handoffs(agent: Agent) -> Iterator[Agent | Model]:
    for each in agent.handoffs:
        yield each
        if isinstance(each, Agent):
            yield from _handoffs(each)


def _with_its_settings(model: Model) -> str:
    """A name that tells two deployments or settings of one model apart. Either may hold a credential."""
    address = model.provider.base_url if isinstance(model.provider.base_url, str) else ""
    return f"{model} as {_digest(ascii((address, model.defaults, sorted(model.options.items()))))}"


def _found(name: str, candidates: list[Agent] | list[Model]) -> Agent | Model:
    if not candidates:
        advice = "pass that as the model, list it in Agent(handoffs=...), or drop it with state.without('model')"
        raise bad_argument(f"a Switch has put {name} in charge of this run; {advice}")
    return candidates[0]


def _joined(outer: tuple[T, ...], inner: tuple[T, ...]) -> tuple[T, ...]:
    return outer + tuple(each for each in inner if each not in outer)
