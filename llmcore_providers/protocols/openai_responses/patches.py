"""The quirks of the Responses protocol. Those of GPT on any protocol are in `families/gpt`."""

import re
from collections.abc import Callable
from typing import Any

from llmcore.provider import Context, Draft, Patch, Slot, When
from llmcore_providers.families.gpt.patches import DROP_STOP

from . import server_state
from .calls import APPROVAL_RESPONSE, CALL_TYPES, Item

_HERE = When.protocol("openai-responses")

_HOSTED_RESULTS = {
    "web_search": "web_search_call.action.sources",
    "file_search": "file_search_call.results",
    "code_interpreter": "code_interpreter_call.outputs",
}
_LEGAL_IDS = {
    kind: re.compile(rf"(?=.{{,64}}$){prefix}[a-zA-Z0-9_-]*")
    for kind, prefix in {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc", "reasoning": "rs"}.items()
}
# These say all that they have to say without their id. Any other item needs it.
_CALLS = ("function_call", *CALL_TYPES.values())
_PLAIN = ("message", *_CALLS)
_ANSWERS = (APPROVAL_RESPONSE, *(f"{call}_output" for call in _CALLS))


def _on_input(change: Callable[[list[Item], bool], list[Item]]) -> Callable[[Draft[Any], Context], Draft[Any]]:
    """A patch of the input items, which is also told whether the server stores them."""
    return lambda draft, _: draft.rewrite("input", using=lambda items: change(items, draft.get("store") is not False))


def _omit(item: Item, key: str) -> Item:
    return {name: value for name, value in item.items() if name != key} if key in item else item


def _drop_plain_reasoning(items: list[Item], _: bool) -> list[Item]:
    return [_omit(item, "content") if item.get("type") == "reasoning" else item for item in items]


def _drop_unstored(items: list[Item], stored: bool) -> list[Item]:
    if stored:
        return items
    return [
        _omit(item, "id") if item.get("type") in _PLAIN else item
        for item in items
        if item.get("type") != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]


def _legal_ids(items: list[Item], _: bool) -> list[Item]:
    result, seen = [], set()
    for item in items:
        if "id" in item:
            id, legal = str(item["id"]), _LEGAL_IDS.get(item.get("type", ""))
            if id in seen or (legal and not legal.fullmatch(id)):
                if item.get("type") not in _PLAIN and not item.get("encrypted_content"):
                    continue
                item = _omit(item, "id")
            seen.add(id)
        result.append(item)
    return result


def _drop_dangling(items: list[Item], stored: bool) -> list[Item]:
    kept: list[Item] = []
    following: Item | None = None
    for item in reversed(items):
        if item.get("type") != "reasoning":
            following = item
        elif "id" in item and (following is None or not _is_sequel(following, stored)):
            continue
        kept.append(item)
    return kept[::-1]


def _is_sequel(item: Item, stored: bool) -> bool:
    kind = item.get("type")
    from_model = item.get("role", "assistant") == "assistant" and kind not in _ANSWERS
    return from_model and (kind != "message" or "id" in item or not stored)


def _not_strict(draft: Draft[Any], _: Context) -> Draft[Any]:
    return draft.rewrite(
        "tools",
        using=lambda tools: [
            {**tool, "strict": tool.get("strict", False)} if tool.get("type") == "function" else tool for tool in tools
        ],
    )


def _include_hosted_results(draft: Draft[Any], _: Context) -> Draft[Any]:
    kinds = {tool.get("type") for tool in draft.get("tools") or ()}
    wanted = [name for kind, name in _HOSTED_RESULTS.items() if kind in kinds]
    return draft.write(Slot.EXTENSIONS, {"include": wanted}) if wanted else draft


def _instructions_as_input(draft: Draft[Any], _: Context) -> Draft[Any]:
    if (text := draft.get("instructions")) is None:
        return draft
    message = {"type": "message", "role": "system", "content": [{"type": "input_text", "text": text}]}
    return draft.remove("instructions").rewrite("input", using=lambda items: [message, *items])


PATCHES: tuple[Patch, ...] = (
    DROP_STOP,
    *server_state.PATCHES,
    Patch.target(
        "tools.openai.strict-false",
        reason="Responses makes a function strict unless told not to, which turns optional parameters into required.",
        when=_HERE,
        apply=_not_strict,
    ),
    Patch.target(
        "target.openai.include-hosted-results",
        reason="OpenAI leaves out what its hosted tools found unless it is asked.",
        when=_HERE & When.capable("hides_hosted_steps"),
        apply=_include_hosted_results,
    ),
    Patch.target(
        "target.openai.instructions-as-input",
        reason="GPT-6.2 and 6.3 put instructions outside the cached prefix, but a leading message inside it.",
        when=_HERE & When.id_matches(r"gpt-6\.[2-9]") & ~server_state.ON_SERVER,
        apply=_instructions_as_input,
    ),
    # Each of these can leave work for the next.
    Patch.target(
        "target.openai.drop-plain-reasoning",
        reason="OpenAI takes reasoning back only as a summary or encrypted.",
        when=_HERE & When.capable("checks_items"),
        order=20,
        apply=_on_input(_drop_plain_reasoning),
    ),
    Patch.target(
        "target.openai-responses.drop-unstored-references",
        reason="With store false an id refers to nothing, so only items that hold their own content can go back.",
        when=_HERE,
        order=21,
        apply=_on_input(_drop_unstored),
    ),
    Patch.target(
        "target.openai.legal-item-ids",
        reason="OpenAI refuses an item id that is repeated, over 64 characters or without its type's prefix.",
        when=_HERE & When.capable("checks_items"),
        order=22,
        apply=_on_input(_legal_ids),
    ),
    Patch.target(
        "target.openai-responses.drop-dangling-reasoning",
        reason="A reasoning item is refused without the item that it led to.",
        when=_HERE,
        order=23,
        apply=_on_input(_drop_dangling),
    ),
)
