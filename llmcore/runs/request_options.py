"""The portable options, and how they are laid over a request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, Unpack

import attrs

from llmcore.errors import ToolBindingError, bad_argument, checking_arguments
from llmcore.keywords import BehaviourOptions, refuse_unknown
from llmcore.tools import Tool, Tools, as_tools, resolve_output
from llmcore.tools.local import AnyTool
from llmcore.tools.output import is_revision_of
from llmcore.values import JSON, HostedTool, HttpOverlay, JSONObject, Media, Message, Request, Text, ToolDefinition
from llmcore.values.copying import evolve

from .stop import StopCondition

Prompt: TypeAlias = str | Text | Media | Sequence[str | Text | Media] | Message


class RequestOptions(BehaviourOptions, total=False):
    """The options that can be stored and sent to any model: the fields of a `Request`, apart from `output`."""

    id: str | None
    """Your own name for the request or run. It shows on the prepared request, in spans and in steps' keys."""
    messages: Sequence[Message] | None
    """The conversation so far. It replaces the history of `request`, and the prompt goes after it."""
    tools: Tools | None
    """What the model may call: typed functions, `Tool` values, definitions and hosted tools."""


class StartOptions(RequestOptions, total=False):
    """The options that a `RunState` keeps, apart from `output`."""

    stop_when: StopCondition | None
    """When to stop a run that would go on. A message gets at most 20 turns, unless this has a `turn_count`."""
    tool_concurrency: int | None
    """How many of a turn's tool calls may run at once: 8 by default."""


START_OPTIONS = StartOptions.__annotations__.keys()
_FIELDS = tuple(attrs.fields_dict(Request))
_UNSET = Request()
_KEPT_OF_A_DEFINITION = ("waits_for", "sequential", "strict", "cache", "native", "metadata")


def request(prompt: Prompt | None = None, *, output: object = None, **options: Unpack[RequestOptions]) -> Request:
    """Build a `Request`, which can be stored and sent to any model.

    A request holds no functions or types, so it keeps only the definitions of `tools` and the schema of `output`. Pass
    both again to the call, to have the tools run and the output decoded.

    Args:
        prompt: The last user message: text, `Media`, or a sequence of both.
        output: The type or JSON Schema that the answer must have, or an `Output`.
        **options: The request's other fields. See `RequestOptions`.

    Raises:
        InvalidRequestError: An option is unknown or has a wrong value.
        ToolBindingError: A function cannot be a tool.
    """
    refuse_unknown("request field", options, _FIELDS)
    return resolve_request(prompt, None, {**options, "output": output})


def resolve_request(prompt: Prompt | None, base: Request | None, options: Mapping[str, Any]) -> Request:
    """Lay the options that are fields of a request over `base`, and add the prompt."""
    if not isinstance(base, Request | None):
        raise bad_argument(f"request must be a Request, not {type(base).__name__}")
    given = {name: value for name, value in options.items() if value is not None}
    tools = as_tools(given.pop("tools")) if "tools" in given else ()
    if "output" in given:
        output, _ = resolve_output(given["output"])
        stored = base and base.output
        # Passing the type again only brings back the type: the request's own strategy and retries stay.
        if stored and not output.strategy and is_revision_of(stored, output):
            output = evolve(stored, schema=output.schema, retries=output.retries or stored.retries)
        given["output"] = output
    asked = fields_in(given)
    if base is not None:
        asked = layered(evolve(base, messages=()) if "messages" in given else base, asked)
    return with_call_input(asked, tools, prompt)


def nonempty(request: Request) -> Request:
    if not request.messages:
        raise bad_argument("the conversation is empty: pass a prompt, messages or a request")
    return request


def handlers_in(tools: Iterable[AnyTool]) -> dict[str, Tool]:
    return {tool.definition.name: tool for tool in tools if isinstance(tool, Tool)}


def check_concurrency(limit: object) -> int:
    if type(limit) is not int or limit < 1:
        raise bad_argument(f"tool_concurrency must be a positive integer, not {limit!r}")
    return limit


def check_handlers(definitions: Iterable[ToolDefinition], handlers: Mapping[str, Tool], *, needed: bool) -> None:
    """Raise `ToolBindingError` for a handler that does not fit its definition, or one that is `needed` and missing."""
    for definition in definitions:
        handler = handlers.get(definition.name)
        if handler is None and not (needed and definition.waits_for != "result"):
            continue
        if handler is None or not fits(handler, definition):
            problem = (
                "has no handler"
                if handler is None
                else "has a handler with another input schema, which lacks one of its parameters or requires a new one"
            )
            raise ToolBindingError(
                f"the tool {definition.name!r} {problem}; pass its function in tools=, or use generate_turn",
                stage="options",
            )


def fields_in(options: Mapping[str, Any]) -> Request:
    """The options that are fields of a request, as one."""
    with checking_arguments():
        return Request(**{name: value for name, value in options.items() if name in _FIELDS and value is not None})


def layered(*layers: Request) -> Request:
    """One request from several, where a later layer's fields win unless they are unset."""
    if all(layer == _UNSET for layer in layers[:-1]):
        return layers[-1]
    merged: dict[str, Any] = {}
    for layer in layers:
        for name in _FIELDS:
            value = getattr(layer, name)
            if value is None or (name in ("messages", "tools") and not value):
                continue
            merge = name in merged and _MERGE_BY_KEY.get(name)
            merged[name] = merge(merged[name], value) if merge else value
    top = layers[-1]
    return evolve(top, **{name: value for name, value in merged.items() if value is not getattr(top, name)})


def with_call_input(base: Request, tools: Iterable[AnyTool], prompt: Prompt | None) -> Request:
    """Add a call's prompt to the history, and its tools, by name, to the definitions."""
    by_name = {tool.name: tool for tool in base.tools}
    if len(by_name) < len(base.tools):
        as_tools(base.tools)  # Names the duplicate.
    if not tools and prompt is None:
        return base
    for tool in tools:
        if not isinstance(tool, Tool):
            by_name[tool.name] = tool
        else:
            by_name[tool.definition.name] = current_definition(by_name.get(tool.definition.name), tool)
    messages = base.messages if prompt is None else (*base.messages, user_message(prompt))
    return evolve(base, tools=by_name.values(), messages=messages)


def current_definition(stored: ToolDefinition | HostedTool | None, tool: Tool) -> ToolDefinition:
    """The tool's own definition, which keeps the precautions and the settings of a stored one that it fits."""
    own = tool.definition
    if stored is own or not (isinstance(stored, ToolDefinition) and fits(tool, stored)):
        return own
    kept = {name: getattr(own, name) or getattr(stored, name) for name in _KEPT_OF_A_DEFINITION}
    return evolve(own, **kept)


def fits(tool: Tool, definition: ToolDefinition | HostedTool | None) -> bool:
    """Whether the tool can answer calls that were made to this definition."""
    return isinstance(definition, ToolDefinition) and tool._answers(definition.input_schema)


def deep_merged(base: Mapping[str, JSON], changes: Mapping[str, JSON], *, removing: bool) -> dict[str, JSON]:
    """Merge objects key by key. With `removing`, a `None` takes its key out instead of being kept."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping):
            below = merged.get(key)
            merged[key] = deep_merged(below if isinstance(below, Mapping) else {}, value, removing=removing)
        elif value is None and removing:
            merged.pop(key, None)
        else:
            merged[key] = value
    return merged


def with_native_under(own: Request, run: Request) -> Request:
    """An agent's request over a run's provider options. They merge at any depth, so its routing drops no `zdr`."""
    return evolve(own, native=deep_merged(run.native, own.native, removing=False))


def _merged_overlay(old: HttpOverlay, new: HttpOverlay) -> HttpOverlay:
    headers = {name.lower(): value for overlay in (old, new) for name, value in overlay.headers.items()}
    return HttpOverlay(headers, {**old.query, **new.query}, deep_merged(old.body, new.body, removing=False))


def _merged_mapping(old: Mapping[str, Any], new: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**old, **new}


def _merged_native(old: Mapping[str, JSONObject], new: Mapping[str, JSONObject]) -> Mapping[str, JSONObject]:
    merged = dict(old)
    for provider, options in new.items():
        merged[provider] = {**old.get(provider, {}), **{k: value for k, value in options.items() if value is not None}}
    return merged


_MERGE_BY_KEY: dict[str, Any] = {
    "http": _merged_overlay,
    "metadata": _merged_mapping,
    "flags": _merged_mapping,
    "native": _merged_native,
}


def user_message(prompt: Prompt) -> Message:
    if isinstance(prompt, Message):
        if prompt.role != "user":
            raise bad_argument(f"prompt must be the user's message, not the {prompt.role}'s")
        return prompt
    try:
        message = Message.user(prompt)
    except ValueError as error:
        hint = "a file goes in a Media, a history goes in messages=, and a Request in request="
        raise bad_argument(f"prompt: {error}; {hint}") from None
    if not any(isinstance(part, Media) or part.text.strip() for part in message.content):  # type: ignore[union-attr]
        raise bad_argument("prompt is empty")
    return message
