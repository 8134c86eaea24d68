"""Opening a session with a server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from llmcore.errors import ToolBindingError, bad_argument
from llmcore.exception_groups import main_leaf
from llmcore.provider.secrets import redact, secrets_in

if TYPE_CHECKING:
    from mcp import Client, ClientSession

Session: TypeAlias = "Client | ClientSession"


@asynccontextmanager
async def connect(server: Any, **options: Any) -> "AsyncIterator[Client]":
    """Open an `mcp.Client` for an `async with` block, on Trio or asyncio, so that its failures are plain exceptions.

    Left to itself, the client cancels the block when an HTTP server is down, and wraps whatever leaves the block in an
    `ExceptionGroup`. Here only the call that needed the server fails, and your exceptions leave unchanged. If you
    build an HTTP transport yourself, give it `keep_open_on_network_error=True`.

    Args:
        server: A URL, an `mcp.StdioServerParameters`, or anything else that `mcp.Client` takes.
        **options: Passed on to `mcp.Client`, such as `auth`. Here `validate_tool_results` is off by default, since
            the client withholds a result that misses its output schema, which a model can still read.

    Yields:
        The client. Its `instructions` are what the server says of how to use it, or `None`.

    Raises:
        ToolBindingError: The server cannot be reached or started.
    """
    require_extra()
    import mcp

    url = server if isinstance(server, str) else ""
    connected, own_error = False, None
    options.setdefault("keep_open_on_network_error", bool(url))
    options.setdefault("validate_tool_results", False)
    client = mcp.Client(server, **options)
    try:
        async with client:
            connected = True
            try:
                yield client
            except (Exception, KeyboardInterrupt, SystemExit) as error:
                own_error = error
    except Exception as error:
        if connected:
            raise
        cause = main_leaf(error)
        problem = f"cannot connect to the MCP server {url or getattr(server, 'command', '')}: {cause!r}"
        raise ToolBindingError(redact(problem, secrets_in(url, {})), stage="options") from cause
    finally:
        if own_error is not None:
            raise own_error


def require_extra() -> None:
    try:
        import mcp  # noqa: F401
    except ImportError as error:
        raise bad_argument("llmcore.mcp needs: pip install 'llmcore-trio[mcp]'") from error
