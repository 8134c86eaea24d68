"""Baseten's Model APIs."""

from typing import TYPE_CHECKING, Any

from llmcore.provider import Provider, When
from llmcore_providers._hosts import ChatOptions
from llmcore_providers.catalog import Catalog
from llmcore_providers.families.open_models import OPEN_MODELS
from llmcore_providers.patches.chat_hosts import level, reasoning_control
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import BasetenId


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

Baseten: Provider["BasetenId", BasetenOptions] = Provider.define(
    "baseten",
    protocols=[OPENAI_CHAT],
    base_url="https://inference.baseten.co/v1",
    env=["BASETEN_API_KEY"],
    options=BasetenOptions,
    catalog=Catalog("baseten"),
    corrections=OPEN_MODELS,
    patches=[_ENABLE_THINKING],
)
