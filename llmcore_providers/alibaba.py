"""Alibaba Cloud Model Studio, outside China."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider
from llmcore_providers._dashscope import CORRECTIONS, AlibabaOptions, thinking_fields
from llmcore_providers.catalog import Catalog
from llmcore_providers.patches.chat_hosts import NO_THINKING_WITH_FORCED_TOOL, reasoning_control
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT
from llmcore_providers.protocols.openai_responses import OPENAI_RESPONSES

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import AlibabaId


_THINKING = reasoning_control(
    "target.alibaba.enable-thinking",
    reason="Alibaba takes a switch and a budget for thinking, in place of an effort.",
    spell=thinking_fields,
)

Alibaba: Provider["AlibabaId", AlibabaOptions] = Provider.define(
    "alibaba",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    env=["DASHSCOPE_API_KEY"],
    options=AlibabaOptions,
    catalog=Catalog("alibaba"),
    corrections=CORRECTIONS,
    patches=[_THINKING, NO_THINKING_WITH_FORCED_TOOL],
)
