"""The first state of a run."""

from collections.abc import Mapping
from typing import Any, Unpack

from attrs import evolve

from llmcore.keywords import refuse_unknown
from llmcore.tools import Output, as_tools
from llmcore.values import Request

from .repeats import in_doubt_in
from .request_options import (
    START_OPTIONS,
    Prompt,
    StartOptions,
    check_concurrency,
    check_handlers,
    handlers_in,
    nonempty,
    resolve_request,
)
from .state import DEFAULT_TOOL_CONCURRENCY, RunState
from .stop import as_stop_when


def start(
    prompt: Prompt | None = None,
    *,
    request: Request | None = None,
    output: object = None,
    **options: Unpack[StartOptions],
) -> RunState[Any]:
    """Make the state of a run that has taken no turn yet. It does no I/O.

    Args:
        prompt: Text, or a sequence of text and `Media`. It becomes the last user message.
        request: A `Request` to start from. `options` override its fields.
        output: A type or JSON Schema for the answer. The state keeps only the schema.
        **options: The portable options, `stop_when` and `tool_concurrency`. The state keeps only the definitions of
            `tools`.

    Raises:
        InvalidRequestError: An argument is wrong, or belongs to `perform`.
        ToolBindingError: A function cannot be made into a tool.
    """
    refuse_unknown("option", options, START_OPTIONS)
    tools = () if (given := options.get("tools")) is None else as_tools(given)
    asked = resolve_request(prompt, request, {**options, "tools": tools, "output": output})
    check_handlers(request.function_tools if request else (), handlers_in(tools), needed=False)
    state = first_state(asked, request, options)
    return evolve(state, safeguards=("validate",)) if isinstance(output, Output) and output.validate else state


def first_state(request: Request, base: Request | None, options: Mapping[str, Any]) -> RunState[Any]:
    """The first state, given the whole `request` and the one that the caller passed."""
    condition, concurrency = options.get("stop_when"), options.get("tool_concurrency")
    return RunState(
        request=nonempty(request),
        stop_when=None if condition is None else as_stop_when(condition),
        tool_concurrency=DEFAULT_TOOL_CONCURRENCY if concurrency is None else check_concurrency(concurrency),
        keeps_default_tools=not (base and base.tools),
        in_doubt=in_doubt_in(request.messages),
    )
