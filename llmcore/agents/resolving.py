"""A call's arguments, checked and resolved before anything happens."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs

from llmcore.errors import ToolBindingError, bad_argument
from llmcore.provider import Model
from llmcore.runs import AskModelStep, RunState, driving
from llmcore.runs.request_options import START_OPTIONS, Prompt, fields_in, layered, nonempty, user_message
from llmcore.runs.stop import count_functions, lacks_a_function
from llmcore.runs.transitions import with_sub_agents
from llmcore.tools import Tool, as_tools
from llmcore.values import HostedTool, Request, ToolCall
from llmcore.values.credentials import overlay_to_store
from llmcore.values.results import StateNotStored

from .agent import (
    Agent,
    bare,
    bound_output,
    derived,
    first_request,
    safeguards_of,
    started,
    sub_agent_of,
    with_call_options,
)
from .binding import answer_without_running, check_prices, check_safeguards, check_turn, with_tools_withdrawn
from .call_options import RUN_ONLY, RUN_OPTIONS, STEP_OPTIONS, check_names
from .team import agent_for, called_by, in_charge, limits_of_the_team, sub_agents


def resolve_call(model: Model | Agent, options: dict[str, Any], known: Collection[str] = RUN_OPTIONS) -> Agent:
    """The agent that does the call. It makes `options["tools"]` into tools, so that this is done only once."""
    check_names(options, known)
    agent = model if isinstance(model, Agent) else bare(model)
    if options.get("tools") is not None:
        options["tools"] = as_tools(options["tools"])
    return with_call_options(agent, options)


def resolve_turn(
    model: Model | Agent,
    prompt: Prompt | None,
    request: Request | None,
    options: dict[str, Any],
    *,
    preview: bool = False,
) -> tuple[Agent, AskModelStep]:
    """Check the arguments of a single turn. A `preview` of a run takes the run's options too."""
    agent = resolve_call(model, options)
    if preview and options.get("journal") is not None:
        raise bad_argument("a journal is for a run; pass its state as resume= instead")
    if preview and options.get("resume") is not None:
        agent, state = resolve_state(agent, prompt, request, options)
        return in_charge(agent, driving.in_charge_of(state)), driving.ask_step(state)
    if not preview and (misplaced := options.keys() & RUN_ONLY):
        raise bad_argument(f"{min(misplaced)} is an option of runs only, not of one turn")
    agent = derived(agent, tools={}) if agent.tools else agent
    asked = nonempty(first_request(agent, prompt, request, options))
    step = AskModelStep(turn=1, key="", request=asked, keeps_default_tools=not (request and request.tools))
    check_turn(agent, step, needs_handlers=False)
    return agent, step


def resolve_state(
    agent: Agent, prompt: Prompt | None, request: Request | None, options: Mapping[str, Any]
) -> tuple[Agent, RunState[Any]]:
    """The state that a run starts from, and the agent with whatever that state adds to it."""
    if (stored := options.get("resume")) is None:
        state = started(agent, prompt, request, options)
    elif request is not None:
        raise bad_argument("resume and request exclude each other: a state has its request")
    else:
        agent, state = _resumed(agent, as_state("resume", stored), prompt, options)
    check_run(in_charge(agent, driving.in_charge_of(state)), state)
    return agent, state


def resolve_step(model: Model | Agent, options: dict[str, Any], *, also: Collection[str] = ()) -> Agent:
    """Check the options of a call that is given a step or a state, and so only takes those that it cannot hold."""
    for name in options.keys() & START_OPTIONS - {"tools"}:
        raise bad_argument(f"{name} belongs to the run: pass it to start or state.replace")
    return _with_hosted_tools(resolve_call(model, options, {*STEP_OPTIONS, *also}), options)


def check_run(agent: Agent, state: RunState[Any]) -> None:
    """Refuse a run that the agent in charge could not take further."""
    step = driving.ask_step(state)
    check_turn(agent, step, needs_handlers=True)
    check_safeguards(agent, step)
    for inner in sub_agents(agent) if step.needs_prices else ():
        check_prices(inner)


def check_services(agent: Agent, provided: Mapping[Any, object]) -> None:
    for each in (agent, *sub_agents(agent)):
        check_tools_services(each.tools, {**provided, **each.services})
    for target in [each for each in agent.handoffs if isinstance(each, Agent)]:
        check_services(target, {**provided, **agent.services})


def check_tools_services(tools: Mapping[str, Tool], services: Mapping[Any, object]) -> None:
    for name, tool in tools.items():
        for service in tool.services:
            if service not in services:
                key = getattr(service, "__name__", service)
                raise ToolBindingError(
                    f"the tool {name!r} requires {key}; make the call inside llmcore.provide(services={{{key}: ...}})",
                    stage="options",
                )


def as_state(name: str, given: object) -> RunState[Any]:
    if isinstance(given, StateNotStored):
        problem = "a result or an error is stored without its state; store result.state by itself"
        raise bad_argument(f"{name}: {problem}, or pass messages=result.messages")
    if not isinstance(given, RunState):
        hint = "such as result.state or what schema.loads(text, RunState) gives"
        raise bad_argument(f"{name} must be a RunState, {hint}, not a {type(given).__name__}")
    return given


def with_new_output(agent: Agent, state: RunState[Any]) -> tuple[Agent, RunState[Any]]:
    """An output that was given to `state.replace` in this process brings its type and its validator."""
    state, output = driving.take_new_output(state)
    if output is not None:
        agent = derived(agent, output=bound_output(output))
    return agent, state


def without_lost_tools(agent: Agent, state: RunState[Any]) -> RunState[Any]:
    request = state.request
    offered = with_tools_withdrawn(agent, request)
    return state if offered is request else driving.with_request(state, offered)


def _resumed(
    agent: Agent, state: RunState[Any], prompt: Prompt | None, options: Mapping[str, Any]
) -> tuple[Agent, RunState[Any]]:
    agent, state = with_new_output(_with_hosted_tools(agent, options), state)
    changes = {name: options[name] for name in options.keys() & {"output", *START_OPTIONS} - {"tools"}}
    if agent._native:
        changes["native"] = layered(fields_in({"native": changes.get("native")}), Request(native=agent._native)).native
    if changes.get("stop_when") and lacks_a_function(state.stop_when):  # Giving that back lifts no hand-off's limit.
        giving = derived(agent, given={**agent._given, "stop_when": changes["stop_when"]})
        changes["stop_when"] = in_charge(giving, driving.in_charge_of(state))._given["stop_when"]
    state = _without_anothers_credentials(agent, state)
    state = _rebound(agent, state)  # Before another `output` can drop a validator.
    agent, state = with_new_output(
        agent, driving.resumed(state, [] if prompt is None else [user_message(prompt)], changes)
    )
    current = in_charge(agent, driving.in_charge_of(state))
    state = _without_withdrawn_calls(agent, driving.guarded(state, safeguards_of(current)))
    return agent, without_lost_tools(current, state)


def _rebound(agent: Agent, state: RunState[Any]) -> RunState[Any]:
    """The state, and each sub-agent's in it, with what its agent supplies. Raises if a safeguard is missing."""
    current = in_charge(agent, driving.in_charge_of(state))
    state = driving.with_condition(state, current._given.get("stop_when"))
    if count_functions(state.stop_when) > 1:  # One may be from a hand-off that is no longer in charge.
        state = driving.with_condition(state, limits_of_the_team(agent))

    def below(call: ToolCall, run: RunState[Any]) -> RunState[Any]:
        return _rebound(called_by(current, call.name), run) if sub_agent_of(current.tools.get(call.name)) else run

    return with_sub_agents(driving.guarded(state, safeguards_of(current)), below)


def _without_anothers_credentials(agent: Agent, state: RunState[Any]) -> RunState[Any]:
    """As for a `Switch` or a fallback, an overlay with a credential does not follow a run to another provider."""
    step = driving.ask_step(state)
    http = step.request.http
    if http is None or step.previous is None or driving.in_charge_of(state) or overlay_to_store(http) == http:
        return state
    written_for = step.passed_over[0].partition(":")[0] if step.passed_over else step.previous.provider
    if written_for == agent.model.provider.id:
        return state
    return driving.with_request(state, attrs.evolve(state.request, http=agent._request.http))


def _without_withdrawn_calls(agent: Agent, state: RunState[Any]) -> RunState[Any]:
    """It also refuses an open call, at any depth, whose handler is lost."""
    gone: set[str | None] = set()
    for step in list(driving.open_steps(state)):
        if any(parent.key in gone for parent in step.terms.parents):
            continue
        outcome = answer_without_running(agent_for(agent, step), step)
        if outcome and (outcome.status == "not-offered" or getattr(step, "run", None)):
            state = state.advance(step, outcome)
            gone.add(step.call.key)
    return state


def _with_hosted_tools(agent: Agent, options: Mapping[str, Any]) -> Agent:
    """A stored request lacks their credentials, so they are kept where those are looked for."""
    if not (hosted := [tool for tool in options.get("tools") or () if isinstance(tool, HostedTool)]):
        return agent
    return derived(agent, request=attrs.evolve(agent._request, tools=(*agent._request.tools, *hosted)))
