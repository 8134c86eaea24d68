"""Binding a step to an agent: the request that a model gets, and the handler that a call gets."""

from collections.abc import Mapping

from llmcore.errors import AuthenticationError, LLMError, ToolBindingError
from llmcore.preparing.capability_check import unpriced
from llmcore.preparing.pipeline import provider_options
from llmcore.provider import Context
from llmcore.runs import ApproveStep, AskModelStep, CallToolStep, ToolOutcome
from llmcore.runs.request_options import check_handlers, current_definition, fits, layered, with_call_input
from llmcore.runs.safeguards import require
from llmcore.runs.steps import error_outcome
from llmcore.runs.words import FAILED, interrupted, not_offered
from llmcore.values import HostedTool, JSONObject, Request, ToolChoice, ToolDefinition
from llmcore.values.copying import evolve
from llmcore.values.credentials import missing_credential, with_credentials

from .agent import Agent, BoundOutput, safeguards_of
from .routes import Route


def context_for(agent: Agent, route: Route, step: AskModelStep) -> Context:
    """The step as this model gets it: over its defaults, and with the handlers' current definitions."""
    model, request, defaults = route.model, _as_bound(agent, step.request), route.model.defaults
    if route.passed_over and request.http:
        request = evolve(request, http=None)
    if step.turn > 1 and defaults.forces_tool:
        defaults = evolve(defaults, tool_choice=None)
    if defaults.tools and step.keeps_default_tools:
        added = [agent.tools.get(tool.name, tool) for tool in request.tools]
        request = with_call_input(layered(defaults, evolve(request, tools=())), added, None)
    else:
        request = layered(defaults, request)
    if missing_credential(request):
        request = with_credentials(request, [agent._request, defaults])
        if place := missing_credential(request):
            problem = f"a credential in {place} was not stored with the request; pass that option or tool again"
            raise AuthenticationError(problem, stage="options")
    return Context(
        provider=model.provider.id,
        model=model.id,
        family=model.family,
        protocol=model.protocol.id,
        turn=step.turn,
        capabilities=model.capabilities,
        request=request,
        original=request,
        options=provider_options(model, request),
    )


def with_own_credentials(agent: Agent, request: Request) -> Request:
    """The request with those that were not stored, as far as the agent or its model has them."""
    if not missing_credential(request):
        return request
    return with_credentials(request, [Request(native=agent._native), agent._request, agent.model.defaults])


def native_for(agent: Agent, request: Request) -> Mapping[str, JSONObject]:
    """The request's provider options with the agent's under them and the call's over them, if that changes them."""
    if not (agent._request.native or agent._native):
        return {}
    layers = [Request(native=each) for each in (agent._request.native, request.native, agent._native)]
    native = layered(*layers).native
    return {} if native == request.native else native


def output_for(agent: Agent, request: Request) -> BoundOutput | None:
    """The agent's output, unless the run has since been given one of another type."""
    own, asked = agent._output, request.output
    if own and asked and own.schema.name != asked.name and own.schema.schema != asked.schema:
        return None
    return own


def check_turn(agent: Agent, step: AskModelStep, *, needs_handlers: bool) -> None:
    """Refuse a run that could not go on, before it pays for a turn. A fallback's mistake does not wait either."""
    for route in agent._routes:
        model, request = route.model, step.request
        try:
            if model.defaults.tools or request.native:
                request = context_for(agent, route, step).request
            check_handlers(request.function_tools, agent.tools, needed=needs_handlers)
        except LLMError as error:
            error.provider, error.model = model.provider.id, model.id
            raise
    if step.needs_prices:
        check_prices(agent)


def check_prices(agent: Agent) -> None:
    for model in (route.model for route in agent._routes):
        if not (model.capabilities.prices or model.capabilities.states_bill):
            raise unpriced(model, "stop_when has a cost limit")


def check_safeguards(agent: Agent, step: AskModelStep | CallToolStep) -> None:
    """Refuse a step that lacks one of the run's safeguards that bear on it."""
    if not step.terms.safeguards:
        return
    given = safeguards_of(agent)
    if isinstance(step, AskModelStep):
        kinds = {"hooks.request", "hooks.body", "validate"}
        if not output_for(agent, step.request):
            given = [name for name in given if name != "validate"]
    else:
        kinds = {"around_tool"}
    require([name for name in step.terms.safeguards if name in kinds], given)


def with_tools_withdrawn(agent: Agent, request: Request) -> Request:
    """The request without the stored tools that the agent no longer has, or that no longer fit."""
    if not (gone := {tool.name for tool in request.function_tools if _is_withdrawn(agent, tool.name, tool)}):
        return request
    request = evolve(request, tools=[tool for tool in request.tools if tool.name not in gone])
    is_forced = isinstance(request.tool_choice, ToolChoice) and request.tool_choice.name in gone
    return evolve(request, tool_choice=None) if is_forced or not request.tools else request


def answer_without_running(agent: Agent, step: CallToolStep | ApproveStep) -> ToolOutcome | None:
    """What answers a call that must not run. `None` if it may, and `ToolBindingError` if its handler is lost."""
    call, tool = step.call, agent.tools.get(step.call.name)
    others = [name for name in agent.tools if name != call.name]
    if isinstance(step, ApproveStep):
        is_local = step.waits_for == "approval" and not call.mark
        return not_offered(call, others) if is_local and _is_withdrawn(agent, call.name, None) else None
    is_gone = call.mark == "not-offered" or _is_withdrawn(agent, call.name, step.definition)
    if step.begun and (is_gone or not (tool and tool.idempotent)):
        return interrupted(call)
    if is_gone and step.terms.tries:  # It failed, and so may have taken effect.
        return error_outcome(call, FAILED, "interrupted")
    if is_gone:
        return not_offered(call, others)
    if tool is None:
        raise ToolBindingError(f"the tool {call.name!r} has no handler; pass its function in tools=", stage="options")
    check_handlers([step.definition] if step.definition else [], agent.tools, needed=False)
    return None


def _is_withdrawn(agent: Agent, name: str, stored: ToolDefinition | None) -> bool:
    if not agent._is_declared or (stored and stored.waits_for == "result"):
        return False
    tool = agent.tools.get(name)
    return tool is None or (stored is not None and not fits(tool, stored))


def _as_bound(agent: Agent, request: Request) -> Request:
    tools = tuple([_current(agent, tool) for tool in request.tools]) if agent.tools else request.tools
    if tools != request.tools:
        request = evolve(request, tools=tools)
    native = native_for(agent, request)
    return evolve(request, native=native) if native else request


def _current(agent: Agent, stored: ToolDefinition | HostedTool) -> ToolDefinition | HostedTool:
    tool = agent.tools.get(stored.name)
    return current_definition(stored, tool) if tool and isinstance(stored, ToolDefinition) else stored
