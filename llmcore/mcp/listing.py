"""From a server's list of tools to llmcore's."""

import hashlib
import re
import warnings
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from llmcore.errors import ToolBindingError, bad_argument
from llmcore.tools import Tool, ToolContext
from llmcore.values import ToolDefinition

from .calls import call_tool
from .connection import Session, require_extra
from .results import for_the_model

if TYPE_CHECKING:
    from mcp import ClientSession, types

_LONGEST_NAME = 64
_TIMEOUT = 600.0


async def tools(session: Session, *, prefix: str = "", exclude: Collection[str] = ()) -> list[Tool]:
    """List the tools of a connected `mcp.Client` or `mcp.ClientSession`. They work for as long as it stays open.

    The model is told of a tool's error result, of the server's refusal of a call, and of a call that takes longer than
    the client's `read_timeout_seconds`, or else ten minutes. A call that the server did not answer ends the run with
    `ToolExecutionError`.

    Tools for the server's own app are left out. So is one whose schema is broken beyond repair, with a warning. The
    `mcp` package refuses the whole list if the top level of one schema is invalid.

    In a name, whatever is not an ASCII letter, a digit, `_` or `-` becomes `_`. One that is then taken, or longer than
    64 characters, ends in a short hash. A definition's `metadata` has the tool's `annotations` and `_meta`.

    Args:
        session: The connection to the server.
        prefix: Goes before each name, to keep several servers' tools apart.
        exclude: Tools to leave out, by the server's names for them.

    Raises:
        InvalidRequestError: An argument is wrong, or `exclude` names a tool that the server does not have.
        ToolBindingError: The tools cannot be listed.
    """
    require_extra()
    import anyio
    import mcp

    if not isinstance(session, mcp.Client | mcp.ClientSession):
        raise bad_argument(f"session must be an mcp.Client or an mcp.ClientSession, not {type(session).__name__}")
    if not isinstance(prefix, str):
        raise bad_argument(f"prefix must be text, not {prefix!r:.80}")
    if isinstance(exclude, str) or not isinstance(exclude, Collection):
        raise bad_argument(f"exclude must be a collection of names, not {exclude!r:.80}")
    try:
        with anyio.fail_after(_TIMEOUT):
            pages = await _pages(session.session if isinstance(session, mcp.Client) else session)
    except Exception as error:  # The protocol, the transport and authorization each have errors of their own.
        raise ToolBindingError(f"the MCP server did not list its tools: {error!r}", stage="options") from error
    listed = {each.name: each for page in pages for each in page.tools}
    if unknown := set(exclude) - listed.keys():
        raise bad_argument(f"exclude: the server has no tool named {min(map(repr, unknown))}; it has {sorted(listed)}")
    names = _legal_names(prefix + name for name in listed)
    usable = []
    for name, each in listed.items():
        if name in exclude or not _is_for_models(each):
            continue
        try:
            usable.append(_tool(session, each, names[prefix + name]))
        except ToolBindingError as error:
            warnings.warn(f"{error}; it is left out, and exclude={[name]} stops this warning", stacklevel=2)
    return usable


async def _pages(session: "ClientSession") -> "list[types.ListToolsResult]":
    """Every page. An empty cursor is a cursor too, but some servers end with one, and then refuse it or start over."""
    from mcp import MCPError, types

    pages, followed = [await session.list_tools()], set()
    while (cursor := pages[-1].next_cursor) is not None and cursor not in followed:
        followed.add(cursor)
        try:
            pages.append(await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor)))
        except MCPError as error:
            if cursor or error.code != types.INVALID_PARAMS:
                raise
    if cursor is not None and "" not in followed:
        raise ValueError("its pages go round in a circle")
    return pages


def _is_for_models(listed: "types.Tool") -> bool:
    """A server with a page of its own may keep a tool for that page's buttons."""
    match listed.meta:
        case {"ui": {"visibility": list(callers)}}:
            return "model" in callers
        case {"openai/visibility": "private"}:  # As servers written for ChatGPT's apps say it.
            return False
    return True


def _legal_names(originals: Iterable[str]) -> dict[str, str]:
    """Names that every provider takes. A legal one stays, and none depends on the order of the listing."""
    spelled = {name: re.sub("[^a-zA-Z0-9_-]", "_", name) for name in originals}
    legal: dict[str, str] = {}
    taken = set()
    for name in sorted(spelled, key=lambda name: (name != spelled[name], name)):
        candidate = spelled[name]
        while candidate in taken or not 0 < len(candidate) <= _LONGEST_NAME:
            suffix = "_" + hashlib.sha256(ascii((name, candidate)).encode()).hexdigest()[:8]
            candidate = spelled[name][: _LONGEST_NAME - len(suffix)] + suffix
        legal[name] = candidate
        taken.add(candidate)
    return legal


def _tool(session: Session, listed: "types.Tool", name: str) -> Tool:
    async def execute(arguments: dict[str, Any], context: ToolContext | None = None) -> object:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            if context:  # There is none when the tool is called as a function.
                context.emit({"progress": progress, "total": total, "message": message})

        return for_the_model(await call_tool(session, listed.name, arguments, report))

    notes = listed.model_dump(mode="json", by_alias=True, exclude_none=True, include={"annotations", "meta"})
    description = listed.description or listed.title or ""
    definition = ToolDefinition(name, description, listed.input_schema, metadata={"annotations": {}, **notes})
    has_own_timeout = getattr(session, "read_timeout_seconds", None) is not None
    return Tool(definition, execute, timeout=None if has_own_timeout else _TIMEOUT)
