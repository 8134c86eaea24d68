"""The keyword options of the calls that need a model."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from llmcore.errors import bad_argument
from llmcore.keywords import refuse_unknown
from llmcore.limits.retry import Retry
from llmcore.provider import Model
from llmcore.provider.model_options import ProcessOptions
from llmcore.runs import RunState
from llmcore.runs.request_options import RequestOptions, StartOptions

from .steering import AroundTool, BetweenTurns

if TYPE_CHECKING:
    from llmcore.journals import Journal

    from .agent import Agent


class _ModelCallOptions(ProcessOptions, total=False):
    provider: Mapping[str, object] | None
    """The provider's own options, such as `OpenAIOptions`. They stay with the run, for all models of that provider."""
    retry: Retry | bool | None
    """How to retry a transient failure: three attempts by default. `False` makes exactly one request."""
    fallbacks: Sequence[Model] | None
    """Models that take over, in order, once the retries or the quota are spent."""


class _ToolCallOptions(TypedDict, total=False):
    around_tool: AroundTool | None
    """A function that is called in place of each local tool, and decides whether and how it runs."""


class CallOptions(RequestOptions, _ModelCallOptions, total=False):
    """The options of `generate_turn` and `stream_turn`, apart from `request` and `output`."""


class StepOptions(_ModelCallOptions, _ToolCallOptions, total=False):
    """The options of `perform`: those that stay in this process, so that no `RunState` keeps them."""


class _RunRules(CallOptions, StartOptions, _ToolCallOptions, total=False):
    between_turns: BetweenTurns | Sequence[BetweenTurns] | None
    """Functions that may change the history, options or model between turns, such as `Compact()`."""


class AgentOptions(_RunRules, total=False):
    """The arguments of an `Agent`, apart from `model` and `output`. An `id` belongs to one run, so it has none."""

    name: str | None
    """What a sub-agent is called by, and what a state knows a hand-off by."""
    description: str | None
    """Tells a model what this sub-agent is for."""
    services: Mapping[Any, object] | None
    """What its tools get for their `Requires[...]` parameters."""
    handoffs: "Sequence[Agent | Model] | None"
    """The agents and models that a `between_turns` may `Switch` to."""


class RunOptions(_RunRules, total=False):
    """The options of `generate` and `stream`, apart from `request` and `output`.

    `None` means that an option is not given. A wrong or unknown one raises `InvalidRequestError` at the call.
    """

    resume: RunState | None
    """A state to go on from, instead of starting a run. `tools` then only supplies the functions."""
    journal: "Journal | None"
    """Keeps the run as it happens. A prompt starts a new run on its history, and no prompt goes on with its last."""


RUN_OPTIONS = {"output", *RunOptions.__annotations__}
RUN_ONLY = RunOptions.__annotations__.keys() - CallOptions.__annotations__.keys()
STEP_OPTIONS = {"output", "tools", *StepOptions.__annotations__}
AGENT_OPTIONS = AgentOptions.__annotations__.keys() - {"id"}
LOCAL_OPTIONS = _ModelCallOptions.__annotations__.keys() - {"provider"}

# Likely guesses, for which the nearest spelling would be bad advice.
_ELSEWHERE = {
    **dict.fromkeys(("max_turns", "max_steps"), "stop_when=StopWhen.turn_count(...)"),
    **dict.fromkeys(("max_retries", "max_attempts"), "retry=Retry(...)"),
    **dict.fromkeys(
        ("services", "request_limiter", "budget", "capture_content"), "llmcore.provide(...) around the call"
    ),
    **dict.fromkeys(("api_key", "base_url", "headers", "transport", "rate_limit"), "the provider's configure(...)"),
    "instructions": "system=",
}


def check_names(options: Mapping[str, Any], known: Collection[str]) -> None:
    for name in options.keys() & _ELSEWHERE:
        if name not in known:
            raise bad_argument(f"unknown option {name!r}; use {_ELSEWHERE[name]}")
    refuse_unknown("option", options, known)
