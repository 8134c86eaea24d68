"""What workflows, workers and clients agree on. The names are in stored histories, so they never change."""

import json
from datetime import timedelta
from typing import Any, Self, cast

from attrs import frozen
from temporalio.exceptions import ActivityError, ApplicationError

from llmcore import schema
from llmcore.errors import LLMError, bad_argument
from llmcore.runs import RunState, StopWhen
from llmcore.values import RunEvent, RunFinishEvent

PERFORM, STEER, PUBLISH, START = "llmcore.perform", "llmcore.steer", "llmcore.publish", "llmcore.start"
STEPS, STATE = "llmcore.steps", "llmcore.state"
APPROVE, REFUSE, ADVANCE = "llmcore.approve", "llmcore.refuse", "llmcore.advance"
EXTEND, REPLACE = "llmcore.extend", "llmcore.replace"
SEND, ANSWER = "llmcore.send", "llmcore.answer"

UNSTEERED = "unsteered"
"""What the `STEER` activity returns from a worker that has no `between_turns`."""


@frozen
class StepEvent:
    """An event of a run, for the `on_event` of `activities`.

    Attributes:
        workflow_id: The workflow that drives the run.
        key: The step's key. Events between steps, such as `run-start`, have keys of their own.
        attempt: Counts from 1. Once a higher one has come for the same key, this attempt's events are void.
        event: What happened.
        run_id: The run's `id`. For a sub-agent's event, it is that of the outermost run.
    """

    workflow_id: str
    key: str
    attempt: int
    event: RunEvent
    run_id: str | None = None

    def dumps(self) -> str:
        """JSON text for a channel between your own servers. That of `run-finish` holds the run's whole state."""
        where = {"workflow_id": self.workflow_id, "key": self.key, "attempt": self.attempt, "run_id": self.run_id}
        if isinstance(self.event, RunFinishEvent):  # A result is stored without its state, which an encoder needs.
            return json.dumps({**where, "state": schema.encode(self.event.result.state)})
        return json.dumps({**where, "event": schema.encode(self.event)})

    @classmethod
    def loads(cls, text: str | bytes) -> Self:
        """The event that `dumps` wrote. Raises `InvalidRequestError` for any other text."""
        try:
            fields = dict(json.loads(text))
            if "state" in fields:
                event = RunFinishEvent(schema.decode(fields.pop("state"), RunState).result)
            else:
                event = schema.decode(fields.pop("event"), cast(Any, RunEvent))
            return cls(**fields, event=event)
        except (ValueError, TypeError, KeyError, RuntimeError) as error:
            raise bad_argument(f"this is not what StepEvent.dumps writes: {error!r}") from None


def refuse_functions(condition: StopWhen | None) -> None:
    if condition and condition.kind == "function":
        advice = "use StopWhen's own conditions, or a between_turns on the worker"
        raise bad_argument(f"a function in stop_when cannot go through Temporal; {advice}")
    for member in condition.conditions if condition else ():
        refuse_functions(member)


def as_failure(error: LLMError, *details: object, is_final: bool = False) -> ApplicationError:
    """The error as Temporal's retries read it. `details_of` finds it again."""
    return ApplicationError(
        error.message,
        error,
        *details,
        type=type(error).__name__,
        non_retryable=is_final or not error.retryable,
        next_retry_delay=timedelta(seconds=error.retry_after) if error.retry_after else None,
    )


def details_of(failure: BaseException) -> list[Any]:
    """The error and the details that `as_failure` was given, if it made the cause of this failure."""
    cause = failure.__cause__
    details = list(cause.details) if isinstance(cause, ApplicationError) else []
    return details if details and isinstance(details[0], LLMError) else []


def in_words(failure: ActivityError) -> str:
    """Why an activity failed, since its own message says only that it did."""
    causes, cause = [], failure.__cause__
    while cause:
        causes.append(str(cause))
        cause = cause.__cause__
    return ": ".join(causes) or str(failure)
