"""The keyword options that a model can hold as defaults. A call takes these and more."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from llmcore.errors import bad_argument, checking_arguments
from llmcore.keywords import BehaviourOptions
from llmcore.values import Duration, HostedTool, ToolDefinition
from llmcore.values.fields import to_seconds

from .hooks import Hooks
from .patch import Patch

TIMEOUTS = ("timeout", "turn_timeout", "idle_timeout", "stall_timeout")


class ProcessOptions(TypedDict, total=False):
    """Options that stay in this process: no `Request` stores them."""

    capabilities: Mapping[str, object] | None
    """Overrides what llmcore knows of the model, by the field names of `Capabilities`."""
    hooks: Hooks | Sequence[Hooks] | None
    """Functions that see or change requests, events and errors. They run after those of the provider."""
    patches: Sequence[Patch] | None
    """Further fixes for a provider's quirks. Experimental."""
    timeout: Duration | None
    """Seconds for the whole call, with its tools, retries and queueing. No limit by default."""
    turn_timeout: Duration | None
    """Seconds for one turn, with its retries. No limit by default."""
    idle_timeout: Duration | None
    """The longest wait on the socket, in seconds: 600 by default."""
    stall_timeout: Duration | None
    """The longest time in which the provider sends only heartbeats, in seconds: an hour by default."""
    stream: bool | None
    """`False` asks for each answer as one JSON document. You get the same events, all at once."""


class ModelOptions(BehaviourOptions, ProcessOptions, total=False):
    """A model's defaults: never history, executable tools or retries."""

    tools: Sequence[ToolDefinition | HostedTool] | None
    """Definitions of tools to offer by default. A run must still be given the function of each local one."""


def timeouts_in(options: Mapping[str, object]) -> dict[str, float]:
    """The time limits that are set, in seconds."""
    with checking_arguments():
        given: Mapping[str, Duration | None] = options  # type: ignore[assignment]
        return {name: to_seconds(name, limit) for name in TIMEOUTS if (limit := given.get(name)) is not None}


def stream_in(options: Mapping[str, object], default: bool) -> bool:
    """Whether the options ask for the answer as a stream."""
    stream = options.get("stream", default)
    if not isinstance(stream, bool):
        raise bad_argument(f"stream must be True or False, not {stream!r:.80}")
    return stream
