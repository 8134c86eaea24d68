"""One connection pool per `trio.run`, closed when that ends.

httpx's own pool scans all its connections for every request, which is quadratic with many streams. This one is a free
list, per origin, of transports that hold one connection each.
"""

import contextvars
import functools
import os
import ssl
import urllib.request
from collections import defaultdict, deque
from typing import TypeAlias

import httpx
import trio

from llmcore.errors import InvalidRequestError

DEFAULT_REQUEST_LIMIT = 512

_KEEPALIVE_SECONDS = 30.0
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=_KEEPALIVE_SECONDS)

_Origin: TypeAlias = tuple[str, bytes]


class Pool:
    def __init__(self) -> None:
        self.request_limiter = trio.CapacityLimiter(DEFAULT_REQUEST_LIMIT)
        self._idle: defaultdict[_Origin, deque[tuple[float, httpx.AsyncBaseTransport]]] = defaultdict(deque)
        self._proxies: dict[_Origin, str | None] = {}

    def take(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        """The most recently used transport for the URL's origin, or a new one."""
        origin = url.scheme, url.netloc
        if idle := self._idle.get(origin):
            return idle.pop()[1]
        if origin not in self._proxies:
            self._proxies[origin] = _proxy_for(url)
        return _connection(url.scheme == "https", self._proxies[origin])

    async def give_back(self, url: httpx.URL, transport: httpx.AsyncBaseTransport) -> None:
        """Keep a transport whose response was read to its end, and close those that have been idle for too long."""
        now = trio.current_time()
        self._idle[url.scheme, url.netloc].append((now, transport))
        await self._close_idle(since=now - _KEEPALIVE_SECONDS)

    async def close_at_exit(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await self._close_idle(since=trio.current_time())

    async def _close_idle(self, since: float) -> None:
        for idle in list(self._idle.values()):
            while idle and idle[0][0] <= since:
                await idle.popleft()[1].aclose()


_pool: trio.lowlevel.RunVar[Pool | None] = trio.lowlevel.RunVar("llmcore.pool", None)


def current_pool() -> Pool:
    pool = _pool.get()
    if pool is None:
        _pool.set(pool := Pool())
        trio.lowlevel.spawn_system_task(pool.close_at_exit, name="llmcore pool", context=contextvars.Context())
    return pool


def _proxy_for(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _connection(secure: bool, proxy: str | None) -> httpx.AsyncBaseTransport:
    try:
        verify = _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")) if secure else _no_tls()
    except OSError as error:
        raise InvalidRequestError(
            f"the certificates in SSL_CERT_FILE cannot be loaded: {error}", stage="send"
        ) from error
    try:
        return httpx.AsyncHTTPTransport(verify=verify, limits=_ONE_CONNECTION, proxy=proxy)
    except (ValueError, ImportError, httpx.InvalidURL):  # Their messages may show the proxy's password.
        pass
    advice = "it must be an http or https URL, or socks5 with httpx[socks] installed"
    raise InvalidRequestError(
        f"the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used: {advice}", stage="send"
    )


@functools.cache
def _tls_context(_ca_file: str | None, _ca_folder: str | None) -> ssl.SSLContext:
    """Loading certificates takes tens of milliseconds, so it is done once for each setting that httpx reads."""
    return httpx.create_ssl_context()


@functools.cache
def _no_tls() -> ssl.SSLContext:
    """What a plain HTTP transport is given, since httpx would otherwise load certificates for it. It trusts nobody."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
