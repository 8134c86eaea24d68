"""Alibaba Cloud Model Studio, in China."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider, When
from llmcore_providers._dashscope import CORRECTIONS, AlibabaOptions, thinking_fields
from llmcore_providers.catalog import Catalog
from llmcore_providers.patches.chat_hosts import NO_THINKING_WITH_FORCED_TOOL, reasoning_control
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT
from llmcore_providers.protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import AlibabaCnId


_THINKING = reasoning_control(
    "target.alibaba-cn.enable-thinking",
    reason="Alibaba takes a switch and a budget for thinking, and in China the switch is off unless it is sent.",
    spell=thinking_fields,
    unasked=When.capable("reasoning"),
)

AlibabaCN: Provider["AlibabaCnId", AlibabaOptions] = Provider.define(
    "alibaba-cn",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
    env=["DASHSCOPE_API_KEY"],
    options=AlibabaOptions,
    catalog=Catalog("alibaba-cn"),
    corrections=CORRECTIONS,
    patches=[_THINKING, NO_THINKING_WITH_FORCED_TOOL],
)
