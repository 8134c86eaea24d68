"""One connection pool per `trio.run`, closed when that ends.

httpx's own pool scans all its connections for every request, which is quadratic with many streams. This one is a free
list for each destination.
"""

import contextvars
import math
from collections import defaultdict, deque

import httpx
import trio

from llmcore.environment import once_per_run

from .connection import KEEPALIVE_SECONDS, Connection, Destination, connection_to


class Pool:
    def __init__(self) -> None:
        # Each connection with the time at which it expires, oldest first.
        self._idle: defaultdict[Destination, deque[tuple[float, Connection]]] = defaultdict(deque)
        self._next_expiry = trio.CancelScope()
        self._closed = False

    def take(self, url: httpx.URL) -> Connection:
        """The most recently used connection for the URL, or a new one."""
        destination = Destination.of(url)
        idle = self._idle.get(destination)
        return idle.pop()[1] if idle else connection_to(destination)

    def keep(self, connection: Connection) -> bool:
        """Keep a connection whose response was read to its end. It says no once the pool has closed."""
        if self._closed:
            return False
        expiry = trio.current_time() + KEEPALIVE_SECONDS
        self._idle[connection.destination].append((expiry, connection))
        if expiry < self._next_expiry.deadline:
            self._next_expiry.deadline = expiry
        return True

    async def forget(self, destination: Destination) -> None:
        """Close a destination's idle connections."""
        for _, connection in self._idle.pop(destination, ()):
            await connection.aclose()

    async def tend(self) -> None:
        """Close connections as they expire, and the rest when cancelled."""
        try:
            while True:
                with self._next_expiry:
                    await trio.sleep_forever()
                await self._close_expired(trio.current_time())
        finally:
            self._closed = True
            await self._close_expired(math.inf)

    async def _close_expired(self, now: float) -> None:
        expired = []
        for destination, idle in list(self._idle.items()):
            while idle and idle[0][0] <= now:
                expired.append(idle.popleft()[1])
            if not idle:
                del self._idle[destination]
        expiry = min((idle[0][0] for idle in self._idle.values()), default=math.inf)
        self._next_expiry = trio.CancelScope(deadline=expiry)
        with trio.CancelScope(shield=True):
            for connection in expired:
                await connection.aclose()


@once_per_run
def current_pool() -> Pool:
    pool = Pool()
    trio.lowlevel.spawn_system_task(pool.tend, name="llmcore pool", context=contextvars.Context())
    return pool
