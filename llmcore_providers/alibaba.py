"""Alibaba Cloud Model Studio, outside China."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider

from ._shared.alibaba import AlibabaOptions, region

if TYPE_CHECKING:
    from .catalog.ids import AlibabaId


__all__ = ["Alibaba", "AlibabaOptions"]

Alibaba: Provider["AlibabaId", AlibabaOptions] = region(
    "alibaba",
    url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    options=AlibabaOptions,
    reason="Alibaba takes a switch and a budget for thinking, in place of an effort.",
)
