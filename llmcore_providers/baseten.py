"""Baseten's Model APIs."""

from typing import TYPE_CHECKING, Any

from llmcore.provider import Provider, When

from ._shared.chat import ChatOptions, chat_host
from ._shared.chat_reasoning import level, reasoning_control

if TYPE_CHECKING:
    from .catalog.ids import BasetenId


__all__ = ["Baseten", "BasetenOptions"]


class BasetenOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    chat_template_args: dict[str, Any]


_ENABLE_THINKING = reasoning_control(
    "target.baseten.enable-thinking-template",
    reason="On Baseten, a model that can think does so only if its chat template is told to.",
    spell=lambda reasoning, context: {
        "chat_template_args": {"enable_thinking": reasoning.effort != "none"},
        "reasoning_effort": level(reasoning, context),
    },
    unasked=When.capable("reasoning"),
)

Baseten: Provider["BasetenId", BasetenOptions] = chat_host(
    "baseten",
    base_url="https://inference.baseten.co/v1",
    env=["BASETEN_API_KEY"],
    options=BasetenOptions,
    patches=[_ENABLE_THINKING],
)
