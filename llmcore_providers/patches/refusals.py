"""Requests that no repair can save without changing their meaning. They fail here, before any I/O."""

import re
from typing import Any

from llmcore import InvalidRequestError, Request
from llmcore.provider import Context, Draft, Patch, When

_HISTORY_KEYS = ("messages", "input", "contents")


def _refuse_tool_names(request: Request, context: Context) -> Request:
    pattern = context.capabilities.native["tool_name_pattern"]
    for tool in request.function_tools:
        if not re.fullmatch(pattern, tool.name):
            raise InvalidRequestError(
                f"{context.provider}:{context.model} refuses the tool name {tool.name!r}; rename it to match {pattern}"
            )
    return request


def _refuse_empty(draft: Draft[Any], context: Context) -> Draft[Any]:
    for history in map(draft.get, _HISTORY_KEYS):
        if isinstance(history, list) and all(item.get("role") in ("system", "developer") for item in history):
            raise InvalidRequestError("the conversation is empty: messages has nothing that this model can be sent")
    return draft


TOOL_NAMES = Patch.request(
    "request.refuse-tool-names",
    reason="A tool name that the provider rejects cannot be changed for it, since calls come back under that name.",
    when=When.capable("tool_name_pattern"),
    apply=_refuse_tool_names,
    order=140,
)
EMPTY_CONVERSATION = Patch.target(
    "target.refuse-empty-conversation",
    reason="A history of which nothing can be replayed to this model leaves it nothing to answer.",
    apply=_refuse_empty,
    order=100,
)
