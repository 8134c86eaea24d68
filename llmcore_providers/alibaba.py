"""Alibaba Cloud Model Studio, outside China."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider

from ._shared.alibaba import CORRECTIONS, AlibabaOptions, thinking_fields
from ._shared.chat import chat_host
from ._shared.chat_reasoning import NO_THINKING_WITH_FORCED_TOOL, reasoning_control
from ._shared.variables import Address
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import AlibabaId


__all__ = ["Alibaba", "AlibabaOptions"]

_THINKING = reasoning_control(
    "target.alibaba.enable-thinking",
    reason="Alibaba takes a switch and a budget for thinking, in place of an effort.",
    spell=thinking_fields,
)

Alibaba: Provider["AlibabaId", AlibabaOptions] = chat_host(
    "alibaba",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url=Address("https://dashscope-intl.aliyuncs.com/compatible-mode/v1").unless("DASHSCOPE_COMPATIBLE_BASE_URL"),
    env=["DASHSCOPE_API_KEY"],
    options=AlibabaOptions,
    corrections=CORRECTIONS,
    patches=[_THINKING, NO_THINKING_WITH_FORCED_TOOL],
)
