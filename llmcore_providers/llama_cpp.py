"""llama.cpp's `llama-server`, at its default address."""

from typing import Any

from attrs import evolve

from llmcore import Request, ToolChoice
from llmcore.provider import Context, Patch, Provider
from llmcore_providers._hosts import LOCAL_SERVER, ChatOptions
from llmcore_providers.patches.chat_hosts import (
    TEMPLATE_THINKING,
)
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT


class LlamaCppOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    cache_prompt: bool
    chat_template_kwargs: dict[str, Any]
    grammar: str
    min_p: float
    repeat_penalty: float


def _offer_only_the_chosen_tool(request: Request, _: Context) -> Request:
    choice = request.tool_choice
    chosen = [tool for tool in request.tools if isinstance(choice, ToolChoice) and tool.name == choice.name]
    return evolve(request, tools=chosen, tool_choice="required") if chosen else request


_PATCHES = (
    Patch.request(
        "request.llama-cpp.named-tool-choice",
        reason="llama.cpp ignores a tool choice by name, so that tool is made the only one, and required.",
        apply=_offer_only_the_chosen_tool,
    ),
    TEMPLATE_THINKING,
)

LlamaCpp: Provider[str, LlamaCppOptions] = Provider.define(
    "llama.cpp",
    protocols=[OPENAI_CHAT],
    base_url="http://127.0.0.1:8080/v1",
    key_required=False,
    options=LlamaCppOptions,
    corrections=LOCAL_SERVER,
    patches=_PATCHES,
)
