"""Alibaba Cloud Model Studio, in China."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider, When

from ._shared.alibaba import AlibabaOptions, region

if TYPE_CHECKING:
    from .catalog.ids import AlibabaCnId


__all__ = ["AlibabaCN", "AlibabaCNOptions"]


class AlibabaCNOptions(AlibabaOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


AlibabaCN: Provider["AlibabaCnId", AlibabaCNOptions] = region(
    "alibaba-cn",
    url="https://dashscope.aliyuncs.com/compatible-mode/v1",
    options=AlibabaCNOptions,
    reason="Alibaba takes a switch and a budget for thinking, and in China the switch is off unless it is sent.",
    unasked=When.capable("reasoning"),
)
