"""Supplying services and settings to the calls in a block."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import httpx
import trio

from llmcore.environment import RequestLimit, using
from llmcore.errors import bad_argument
from llmcore.limits.budget import Budget


def provide(
    *,
    services: Mapping[Any, object] | None = None,
    transport: httpx.AsyncBaseTransport | None = None,
    request_limiter: trio.CapacityLimiter | int | None = None,
    budget: Budget | None = None,
    capture_content: bool | None = None,
) -> AbstractContextManager[None]:
    """Supply services and settings to every call in a `with` block, and in the tasks that it starts.

    Blocks nest, and an inner one inherits whatever it does not give. It works for `llmcore.aio` and `llmcore.sync` too.

    Args:
        services: What tools get for their `Requires[...]` parameters, by type.
        transport: Replaces the connection pool, for providers that have no transport of their own. You close it.
        request_limiter: How many requests may be in flight, instead of 512. A call does not count while it waits to
            retry or runs tools, nor does a stream that has stopped for its reader.
        budget: The most that the calls may spend together. The budgets of outer blocks apply as well.
        capture_content: Lets telemetry record prompts, outputs, arguments and error messages.

    Raises:
        InvalidRequestError: An argument has the wrong type.
    """
    if type(request_limiter) is int and request_limiter > 0:
        request_limiter = trio.CapacityLimiter(request_limiter)
    arguments = (
        ("services", services, Mapping, "a mapping from type to value"),
        ("transport", transport, httpx.AsyncBaseTransport, "an httpx.AsyncBaseTransport"),
        ("request_limiter", request_limiter, trio.CapacityLimiter, "a positive integer or a trio.CapacityLimiter"),
        ("budget", budget, Budget, "a Budget(dollars=..., tokens=...)"),
        ("capture_content", capture_content, bool, "True or False"),
    )
    for name, value, kind, expected in arguments:
        if value is not None and not isinstance(value, kind):
            raise bad_argument(f"{name} must be {expected}, not {value!r:.80}")
    given: dict[str, Any] = {name: value for name, value, *_ in arguments if value is not None}
    if "request_limiter" in given:
        given["request_limit"] = RequestLimit(given.pop("request_limiter"))
    if "budget" in given:
        given["budgets"] = [given.pop("budget")]
    return using(**given)
