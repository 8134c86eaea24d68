"""A LiteLLM proxy, at `LITELLM_PROXY_API_BASE` or `LiteLLM.configure(base_url=...)`.

If the proxy has its own name for a model, say which it is with `like=`. LiteLLM 1.108 reports a broken
connection to its upstream as an error, but an upstream that closes its stream cleanly and early as a normal stop.
"""

from typing import Any

from llmcore.provider import Correction, Provider

from ._shared.chat import ChatOptions
from ._shared.gateways import CLAUDE_MARKERS, gateway
from ._shared.variables import url_from

__all__ = ["LiteLLM", "LiteLLMOptions"]


class LiteLLMOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    metadata: dict[str, Any]


LiteLLM: Provider[str, LiteLLMOptions] = gateway(
    "litellm",
    base_url=url_from("LITELLM_PROXY_API_BASE"),
    default_headers=lambda: {"x-litellm-include-cost-in-streaming-usage": "true"},
    env=["LITELLM_PROXY_API_KEY"],
    key_required=False,
    options=LiteLLMOptions,
    corrections=[CLAUDE_MARKERS, Correction("", {"states_bill": True})],
)
