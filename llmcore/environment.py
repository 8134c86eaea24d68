"""What surrounds a call: the services that `provide` supplies, and the world that the caller's code runs in."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

import attrs
import httpx
import trio
from attrs import field, frozen

if TYPE_CHECKING:
    from llmcore.limits.budget import Budget

T = TypeVar("T")


class RequestLimit:
    """A limiter belongs to one `trio.run`, but a context also reaches the facades' thread. That gets its own."""

    def __init__(self, limiter: trio.CapacityLimiter) -> None:
        self._limiter = limiter
        self._by_run: WeakKeyDictionary[trio.lowlevel.TrioToken, trio.CapacityLimiter] = WeakKeyDictionary()
        self._unclaimed = [limiter]
        if trio.lowlevel.in_trio_run():
            self.limiter()

    def limiter(self) -> trio.CapacityLimiter:
        run = trio.lowlevel.current_trio_token()
        if run not in self._by_run:
            try:
                self._by_run[run] = self._unclaimed.pop()
            except IndexError:
                self._by_run[run] = trio.CapacityLimiter(self._limiter.total_tokens)
        return self._by_run[run]


@frozen(kw_only=True)
class Environment:
    """`bridge` awaits the caller's awaitables where they belong, if that is not Trio. `bridge_back` is the way
    from there to Trio.
    """

    services: Mapping[Any, object] = field(factory=dict)
    transport: httpx.AsyncBaseTransport | None = None
    request_limit: RequestLimit | None = None
    budgets: tuple["Budget", ...] = ()
    capture_content: bool = False
    bridge: Callable[[Awaitable[Any]], Awaitable[Any]] | None = None
    bridge_back: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]] | None = None

    async def settle(self, returned: object) -> Any:
        """The outcome of one of the caller's functions, given what it returned: it may be sync or async."""
        if not inspect.isawaitable(returned):
            return returned
        return await (self.bridge(returned) if self.bridge else returned)

    async def on_trio(self, function: Callable[[], Awaitable[T]]) -> T:
        """Await one of our own functions for the caller's code, in whichever world that runs."""
        at_home = self.bridge_back is None or trio.lowlevel.in_trio_task()
        return await (function() if at_home else self.bridge_back(function))  # type: ignore[misc]


_current = ContextVar("llmcore.environment", default=Environment())  # noqa: B039 (immutable)

current_environment = _current.get


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    outer = _current.get()
    services = {**outer.services, **changes.pop("services", {})}
    budgets = tuple(dict.fromkeys((*changes.pop("budgets", ()), *outer.budgets)))
    token = _current.set(attrs.evolve(outer, services=services, budgets=budgets, **changes))
    try:
        yield
    finally:
        _current.reset(token)


def require_trio() -> None:
    if not trio.lowlevel.in_trio_task():
        raise RuntimeError("this API runs on Trio; from asyncio use llmcore.aio, and from blocking code llmcore.sync")


def once_per_run(make: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, but each `trio.run` gets a value of its own."""
    made = trio.lowlevel.RunVar[T | None](f"{make.__module__}.{make.__name__}", None)

    def get() -> T:
        if (value := made.get()) is None:
            made.set(value := make())
        return value

    return get
