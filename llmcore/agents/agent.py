"""An agent: a model with a run's options."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, NoReturn, Self, Unpack, overload

import attrs
from attrs import field, frozen
from typing_extensions import TypeForm, TypeVar

from llmcore.errors import ToolBindingError, bad_argument, checking_arguments
from llmcore.keywords import sequence_of
from llmcore.limits.retry import Retry
from llmcore.provider import Hooks, Model, Patch
from llmcore.runs import RunState
from llmcore.runs.driving import guarded
from llmcore.runs.request_options import (
    START_OPTIONS,
    Prompt,
    StartOptions,
    check_concurrency,
    check_handlers,
    handlers_in,
    layered,
    resolve_request,
)
from llmcore.runs.starting import first_state
from llmcore.runs.stop import as_stop_when
from llmcore.tools import Decoder, Output, Tool, as_tools, resolve_output
from llmcore.tools.local import checked_name
from llmcore.values import JSONObject, OutputSchema, Request, ToolDefinition
from llmcore.values.results import OutputT

from .call_options import AGENT_OPTIONS, LOCAL_OPTIONS, AgentOptions, check_names
from .routes import Route, checked_model, routes_for
from .steering import AroundTool, BetweenTurns

T = TypeVar("T", default=Any)

MAX_DEPTH = 16
"""How deep runs may be inside one another."""

_RETRIES = {None: Retry(), True: Retry(), False: Retry(1, mend=False)}
_NO_REQUEST = Request()
_TASK = {
    "type": "object",
    "properties": {"task": {"type": "string", "pattern": r"\S", "description": "What to do, with all that it needs."}},
    "required": ["task"],
    "additionalProperties": False,
}


class BoundOutput(NamedTuple):
    """An `output=` argument: what the model is asked for, and what reads and checks its answer."""

    given: Any
    schema: OutputSchema
    decoder: Decoder | None
    validate: Callable[[Any], object] | None


@frozen(init=False, repr=False, unsafe_hash=False)
class Agent(Generic[OutputT]):
    """A model with a run's options, as one immutable value. It stands wherever a run or a step takes a model.

    Its options go over the model's defaults, and under the request and the call's own. On resuming it supplies only
    what the state cannot hold. A stored tool that it no longer has, or that no longer fits, is withdrawn.

    In another agent's `tools`, it is a sub-agent with one parameter, `task`, and its run lives inside that agent's
    state. It is bound by that run's limits of tokens and cost, and gets its `hooks`, `around_tool`, `provider` options
    and services too. Its own `timeout` is for each of its turns, since it may wait between them.

    Attributes:
        model: Takes its turns.
        name: What a sub-agent is called by, and what a state knows a hand-off by.
        description: Tells a model what this sub-agent is for.
        services: What its tools get for their `Requires[...]` parameters, over those of `llmcore.provide`.
        handoffs: The agents and models that a `between_turns` may `Switch` to, so that a resumed run finds them.
        tools: Its tools' handlers, by name.
    """

    model: Model
    name: str | None = None
    description: str | None = None
    services: Mapping[Any, object] = field(factory=dict)
    handoffs: "tuple[Agent | Model, ...]" = ()
    _given: Mapping[str, Any] = field(factory=dict)  # The options, as they were passed.

    # What they come to. A call's own options change these, and so does being switched to or called by another agent.
    tools: Mapping[str, Tool] = field(factory=dict, eq=False)
    _request: Request = field(default=_NO_REQUEST, eq=False)
    _native: Mapping[str, JSONObject] = field(factory=dict, eq=False)  # A call's `provider=`, over the request's.
    _output: BoundOutput | None = field(default=None, eq=False)
    _local: Mapping[str, Any] = field(factory=dict, eq=False)
    _wrappers: tuple[AroundTool, ...] = field(default=(), eq=False)  # From the outermost.
    _policies: tuple[BetweenTurns, ...] = field(default=(), eq=False)
    _routes: tuple[Route, ...] = field(default=(), eq=False)
    _retry: Retry = field(default=_RETRIES[None], eq=False)
    _is_declared: bool = field(default=False, eq=False)  # Unlike a bare model, it stands for all of a run's tools.

    @overload
    def __init__(
        self: "Agent[Any]",
        model: Model,
        *,
        output: JSONObject | OutputSchema | None = None,
        **options: Unpack[AgentOptions],
    ) -> None: ...
    @overload
    def __init__(self: "Agent[T]", model: Model, *, output: Output[T], **options: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self: "Agent[T]", model: Model, *, output: TypeForm[T], **options: Unpack[AgentOptions]) -> None: ...
    def __init__(self, model: Model, *, output: object = None, **options: Any) -> None:
        check_names(options, AGENT_OPTIONS)
        given = {name: value for name, value in {**options, "output": output}.items() if value is not None}
        given = {name: _copied(value) for name, value in given.items()}
        resolved = {**given, "tools": as_tools(given.get("tools", ()))}
        agent = with_call_options(bare(model), resolved)
        request = layered(resolve_request(None, None, resolved), Request(native=agent._native))
        _check_run_options(given)
        agent = derived(agent, **_identity(given), given=given, request=request, native={}, is_declared=True)
        self.__attrs_init__(**_fields_of(agent))
        if _depth(self) > MAX_DEPTH:
            raise bad_argument(f"agents are nested more than {MAX_DEPTH} deep")

    def __repr__(self) -> str:
        return f"<Agent {self.name!r} on {self.model}>"

    def __hash__(self) -> int:
        return hash((self.model, self.name))

    @overload
    def with_(self, *, model: Model | None = None, **options: Unpack[AgentOptions]) -> Self: ...
    @overload
    def with_(
        self,
        *,
        model: Model | None = None,
        output: Output[T] | JSONObject | OutputSchema,
        **options: Unpack[AgentOptions],
    ) -> "Agent[T]": ...
    @overload
    def with_(
        self, *, model: Model | None = None, output: TypeForm[T], **options: Unpack[AgentOptions]
    ) -> "Agent[T]": ...
    def with_(self, *, model: Model | None = None, **options: Any) -> "Agent[Any]":
        """A copy in which each of these arguments replaces the agent's own. `None` changes nothing."""
        changes = {name: value for name, value in options.items() if value is not None}
        return Agent(model or self.model, **{**self._given, **changes})

    def start(
        self, prompt: Prompt | None = None, *, request: Request | None = None, **options: Unpack[StartOptions]
    ) -> RunState[OutputT]:
        """`llmcore.start`, with the agent's options under `request` and these."""
        check_names(options, START_OPTIONS)
        return started(self, prompt, request, options)

    def _as_tool(self) -> Tool:
        if self.name is None:
            raise ValueError("a sub-agent needs a name: Agent(model, name=..., description=...)")
        # Starting it has no effect, since each of its own steps is guarded by itself.
        return Tool(ToolDefinition(self.name, self.description or "", _TASK), Delegation(self), idempotent=True)

    @property
    def _timeout(self) -> float:
        return self._routes[0].model.timeouts.get("timeout", math.inf)

    @property
    def _turn_timeout(self) -> float:
        return self._routes[0].model.timeouts.get("turn_timeout", math.inf)


@frozen
class Delegation:
    """The function of a sub-agent's tool. A run never calls it, but starts the agent inside its own state."""

    agent: Agent

    def __call__(self, arguments: JSONObject) -> NoReturn:
        raise ToolBindingError("a sub-agent runs only inside a run; pass it in tools=", stage="tool")


def sub_agent_of(tool: Tool | None) -> Agent | None:
    return tool.execute.agent if tool and isinstance(tool.execute, Delegation) else None


def bare(model: Model) -> Agent:
    """The agent that a model is by itself."""
    return _assembled(model=model, routes=(Route(checked_model(model), ()),))


def derived(agent: Agent, **changes: Any) -> Agent:
    if "model" in changes or "local" in changes:
        model, local = changes.get("model", agent.model), changes.get("local", agent._local)
        changes |= {"routes": routes_for(model, local), "retry": _retry(local.get("retry"))}
    return _assembled(**_fields_of(agent) | changes)


def with_call_options(agent: Agent, options: Mapping[str, Any]) -> Agent:
    """The agent under those of a call's options that a state cannot hold."""
    given = {name: value for name, value in options.items() if value is not None}
    changes: dict[str, Any] = {}
    if local := {name: given[name] for name in given.keys() & LOCAL_OPTIONS}:
        changes["local"] = merged_options(agent._local, local)
    if "provider" in given:
        provider = agent.model.provider
        changes["native"] = {provider.id: provider.check_options(given["provider"])}
    if "tools" in given:
        tools = as_tools(given["tools"])
        changes["tools"] = {**agent.tools, **handlers_in(tools)}
    if "output" in given:
        changes["output"] = bound_output(given["output"])
    if "around_tool" in given:
        changes["wrappers"] = (_function("around_tool", given["around_tool"]),)
    if "between_turns" in given:
        policies = given["between_turns"] if isinstance(given["between_turns"], Sequence) else [given["between_turns"]]
        changes["policies"] = tuple([_function("between_turns", policy) for policy in policies])
    return derived(agent, **changes) if changes else agent


def merged_options(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`hooks` and `patches` accumulate, `capabilities` merge by key, and everything else replaces."""
    merged = {**under, **over}
    for name, kind in (("hooks", Hooks), ("patches", Patch)):
        if name in under and name in over:
            first = sequence_of(kind, name, under[name])
            merged[name] = first + tuple(each for each in sequence_of(kind, name, over[name]) if each not in first)
    if "capabilities" in under and isinstance(over.get("capabilities"), Mapping):
        merged["capabilities"] = {**under["capabilities"], **over["capabilities"]}
    return merged


def bound_output(output: object) -> BoundOutput:
    return BoundOutput(output, *resolve_output(output), output.validate if isinstance(output, Output) else None)


def safeguards_of(agent: Agent) -> list[str]:
    names = ["around_tool"] * len(agent._wrappers) + ["between_turns"] * len(agent._policies)
    for hooks in agent._routes[0].model.hooks:
        names += ["hooks.request"] * bool(hooks.request) + ["hooks.body"] * bool(hooks.body)
    return [*names, "validate"] if agent._output and agent._output.validate else names


def first_request(agent: Agent, prompt: Prompt | None, request: Request | None, options: Mapping[str, Any]) -> Request:
    """The agent's options, the request and the call's options, each over the one before."""
    if isinstance(request, Request):
        check_handlers(request.function_tools, agent.tools, needed=False)
        request = layered(agent._request, request)
    elif request is None and agent._request is not _NO_REQUEST:
        request = agent._request
    asked = resolve_request(prompt, request, options)
    return layered(asked, Request(native=agent._native)) if agent._native else asked


def started(agent: Agent[T], prompt: Prompt | None, request: Request | None, options: Mapping[str, Any]) -> RunState[T]:
    given = {name: value for name, value in options.items() if value is not None}
    state = first_state(first_request(agent, prompt, request, options), request, {**agent._given, **given})
    return guarded(state, safeguards_of(agent))


def _fields_of(agent: Agent) -> dict[str, Any]:
    return {each.alias: getattr(agent, each.name) for each in attrs.fields(Agent)}


def _assembled(**fields: Any) -> Agent:
    """`Agent(...)` takes options, not fields."""
    agent: Agent = object.__new__(Agent)
    agent.__attrs_init__(**fields)
    return agent


def _copied(option: object) -> object:
    """So that changing a list or a mapping afterwards changes no agent that is made from this one."""
    if isinstance(option, list | Iterator):
        return tuple(option)
    return dict(option) if isinstance(option, dict) else option


def _identity(given: Mapping[str, Any]) -> dict[str, Any]:
    name, description, services = given.get("name"), given.get("description"), given.get("services", {})
    with checking_arguments():
        if name is not None:
            checked_name(name)
        if not isinstance(description, str | None):
            raise ValueError(f"description must be text, not {description!r:.80}")
        if not isinstance(services, Mapping):
            raise ValueError(f"services must be a mapping from type to value, not {services!r:.80}")
        handoffs = sequence_of(object, "handoffs", given.get("handoffs"))
        for each in handoffs:
            if not (isinstance(each, Model) or (isinstance(each, Agent) and each.name)):
                raise ValueError(f"handoffs takes models, and agents that have a name, not {each!r:.80}")
    return {"name": name, "description": description, "services": dict(services), "handoffs": handoffs}


def _check_run_options(given: Mapping[str, Any]) -> None:
    if "stop_when" in given:
        as_stop_when(given["stop_when"])
    if "tool_concurrency" in given:
        check_concurrency(given["tool_concurrency"])


def _depth(agent: Agent) -> int:
    below = {id(inner): inner for tool in agent.tools.values() if (inner := sub_agent_of(tool))}
    return 1 + max(map(_depth, below.values()), default=0)


def _function(name: str, given: object) -> Callable[..., Any]:
    if not callable(given):
        raise bad_argument(f"{name} takes a function, not {given!r:.80}")
    if isinstance(given, type):
        raise bad_argument(f"{name} takes {given.__name__}(), not the class itself")
    return given


def _retry(retry: object) -> Retry:
    if retry is None or isinstance(retry, bool):
        return _RETRIES[retry]
    if not isinstance(retry, Retry):
        raise bad_argument(f"retry must be a Retry or False, not {retry!r:.80}")
    return retry
