"""Starting llmcore's activities from a workflow."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, cast

from attrs import frozen
from temporalio import workflow
from temporalio.api.common import v1 as protos
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception
from temporalio.workflow import ActivityCancellationType, ActivityConfig, ActivityHandle, VersioningIntent

from llmcore.errors import bad_argument
from llmcore.keywords import refuse_unknown

_DEFAULTS = ActivityConfig(
    start_to_close_timeout=timedelta(minutes=30),
    heartbeat_timeout=timedelta(seconds=10),  # How long a dead worker goes unnoticed.
    retry_policy=RetryPolicy(maximum_attempts=6),
)
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("task_queue", "activity_id", "summary"), str | None),
    "retry_policy": RetryPolicy | None,
    "cancellation_type": ActivityCancellationType,
    "versioning_intent": VersioningIntent | None,
    "priority": Priority,
}


@frozen
class Configs:
    """The activity options for tool calls, and for everything else."""

    model: ActivityConfig
    tool: ActivityConfig


def checked_configs(model_config: ActivityConfig | None, tool_config: ActivityConfig | None) -> Configs:
    """Temporal would meet a mistake in these with an exception that makes it try the workflow's task for ever."""
    return Configs(_checked("model_config", model_config), _checked("tool_config", tool_config))


def start(name: str, config: ActivityConfig, summary: str, *arguments: object) -> ActivityHandle[Any]:
    # A replay sends nothing and compares no arguments. Writing out the history for each of its steps would make its
    # time grow with the square of the turns.
    sent = () if workflow.unsafe.is_replaying() else arguments
    return workflow.start_activity(name, args=sent, **ActivityConfig(summary=summary) | config)


async def execute(name: str, config: ActivityConfig, summary: str, *arguments: object) -> Any:
    """The activity's result. A cancellation comes out as asyncio's own, which `asyncio.wait_for` looks for."""
    try:
        return await start(name, config, summary, *arguments)
    except ActivityError as failure:
        if is_cancelled_exception(failure) and workflow.patched("llmcore.cancellation"):
            raise asyncio.CancelledError from failure
        raise


def _checked(argument: str, given: object) -> ActivityConfig:
    if not isinstance(given, Mapping | None):
        raise bad_argument(f"{argument} must be a mapping of Temporal's activity options, not {given!r:.80}")
    config: dict[str, Any] = {**_DEFAULTS, **(given or {})}
    refuse_unknown(f"{argument} option", config, ActivityConfig.__annotations__)
    for name, value in config.items():
        try:
            config[name] = _option(name, value)
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise bad_argument(f"{argument}[{name!r}] cannot be {value!r:.200}: {error}") from None
    if not (config["start_to_close_timeout"] or config.get("schedule_to_close_timeout")):
        raise bad_argument(f"{argument} needs a start_to_close_timeout or a schedule_to_close_timeout")
    return cast(ActivityConfig, config)


def _option(name: str, value: Any) -> object:
    if name.endswith("_timeout") and value is not None:
        duration = value if isinstance(value, timedelta) else timedelta(seconds=value)
        if duration < timedelta():
            raise ValueError("it is negative")
        return duration
    if not isinstance(value, _TYPES.get(name, object)):
        raise TypeError("it has the wrong type")
    if isinstance(value, RetryPolicy):
        value.apply_to_proto(protos.RetryPolicy())
    return value
