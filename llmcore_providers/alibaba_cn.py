"""Alibaba Cloud Model Studio, in China."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider, When

from ._shared.alibaba import CORRECTIONS, AlibabaOptions, thinking_fields
from ._shared.chat import chat_host
from ._shared.chat_reasoning import NO_THINKING_WITH_FORCED_TOOL, reasoning_control
from ._shared.variables import Address
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from .catalog.ids import AlibabaCnId


__all__ = ["AlibabaCN", "AlibabaCNOptions"]


class AlibabaCNOptions(AlibabaOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


_THINKING = reasoning_control(
    "target.alibaba-cn.enable-thinking",
    reason="Alibaba takes a switch and a budget for thinking, and in China the switch is off unless it is sent.",
    spell=thinking_fields,
    unasked=When.capable("reasoning"),
)

AlibabaCN: Provider["AlibabaCnId", AlibabaCNOptions] = chat_host(
    "alibaba-cn",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url=Address("https://dashscope.aliyuncs.com/compatible-mode/v1").unless("DASHSCOPE_COMPATIBLE_BASE_URL"),
    env=["DASHSCOPE_API_KEY"],
    options=AlibabaCNOptions,
    corrections=CORRECTIONS,
    patches=[_THINKING, NO_THINKING_WITH_FORCED_TOOL],
)
