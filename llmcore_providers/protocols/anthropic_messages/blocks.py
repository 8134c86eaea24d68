"""Finished native blocks and reports as portable values. What a part has no field for is kept in its metadata."""

from collections.abc import Mapping, Sequence
from typing import Any

from llmcore import JSON, Citation, HostedToolCall, HostedToolResult, JSONObject, Usage
from llmcore.provider import Context
from llmcore_providers._toolkit.content import checked, without
from llmcore_providers.protocols.claude_citations import place
from llmcore_providers.protocols.endings import tokens

from .native import HostedResultBlock, NativeCitation


def hosted_call(block: JSONObject, arguments: JSON, context: Context) -> HostedToolCall:
    """A block whose type ends in `_tool_use`."""
    stamp = context.stamp(block=without(block, "id", "name", "input"))
    return HostedToolCall(block["id"], block["name"], arguments, provider_metadata=stamp)


def hosted_result(block: JSONObject, call_names: Mapping[str, str], context: Context) -> HostedToolResult:
    """A block whose type ends in `_tool_result`. After a pause, its call is in the turn before."""
    checked(block, HostedResultBlock, block["type"])
    id, content = block["tool_use_id"], block.get("content")
    return HostedToolResult(
        id,
        call_names.get(id) or block["type"].removesuffix("_tool_result"),
        content,
        is_error=bool(block.get("is_error")) or (isinstance(content, dict) and "error_code" in content),
        provider_metadata=context.stamp(block=without(block, "tool_use_id", "content")),
    )


def server_record(block: JSONObject, context: Context) -> HostedToolResult:
    """Something that the provider did without a call, such as a compaction: a result with an empty id."""
    stamp = context.stamp(block={"type": block["type"]})
    return HostedToolResult("", block["type"], without(block, "type"), provider_metadata=stamp)


def citation(native: NativeCitation, start: int, end: int, urls: Sequence[str | None]) -> Citation:
    """A source for the text between these offsets. `urls` has that of each document."""
    where = place(native.get("document_index"), native.get("start_page_number"), native.get("end_page_number"), urls)
    where["url"] = native.get("url") or native.get("source") or where["url"]
    return Citation(
        title=native.get("title") or native.get("document_title"),
        quote=native.get("cited_text"),
        start=start,
        end=end,
        **where,
    )


def usage(native: dict[str, Any]) -> Usage:
    """The counts, with the cached tokens and those of any compaction added: the provider bills but omits them."""
    steps = [native, *(step for step in native.get("iterations", ()) if step.get("type") == "compaction")]

    def total(*keys: str, within: str | None = None) -> int | None:
        reports = [step.get(within) or {} for step in steps] if within else steps
        return tokens(*(report.get(key) for report in reports for key in keys))

    return Usage(
        input_tokens=total("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        output_tokens=total("output_tokens"),
        reasoning_tokens=total("thinking_tokens", within="output_tokens_details"),
        cache_read_input_tokens=total("cache_read_input_tokens"),
        cache_write_input_tokens=total("cache_creation_input_tokens"),
        cache_write_1h_input_tokens=total("ephemeral_1h_input_tokens", within="cache_creation"),
        native=native,
    )
