"""Cerebras."""

from typing import TYPE_CHECKING, Literal

from llmcore.provider import Correction, Provider

from ._shared.chat import ChatOptions, chat_host
from ._shared.variables import Address, headers_from, under
from .families.facts import facts

if TYPE_CHECKING:
    from .catalog.ids import CerebrasId


__all__ = ["Cerebras", "CerebrasOptions"]


class CerebrasOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    clear_thinking: bool
    reasoning_format: Literal["parsed", "raw", "hidden"]
    service_tier: Literal["auto", "default", "flex", "priority"]


Cerebras: Provider["CerebrasId", CerebrasOptions] = chat_host(
    "cerebras",
    base_url=Address("https://api.cerebras.ai/v1").unless("CEREBRAS_BASE_URL", under("/v1")),
    default_headers=headers_from("CEREBRAS_CUSTOM_HEADERS"),
    env=["CEREBRAS_API_KEY"],
    options=CerebrasOptions,
    corrections=[
        facts("", top_k=False, checks_message_fields=True, max_completion_tokens=True, prompt_cache_key=True),
        Correction("", {"structured_output_with_tools": False}),
    ],
)
