"""Any server that speaks OpenAI's Chat Completions: `OpenAICompatible.configure(base_url=..., api_key=...)`.

It reads no key from the environment, so none can reach a server that it was not meant for. Fields that only your
server knows go in `http=HttpOverlay(body=...)`.
"""

from llmcore.provider import Provider

from ._shared.chat import ChatOptions
from ._shared.gateways import gateway
from .families.facts import facts

__all__ = ["OpenAICompatible", "OpenAICompatibleOptions"]


class OpenAICompatibleOptions(ChatOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""


OpenAICompatible: Provider[str, OpenAICompatibleOptions] = gateway(
    "openai-compatible",
    key_required=False,
    options=OpenAICompatibleOptions,
    corrections=[
        facts(r"^(o\d|gpt-\d)", top_k=False, max_completion_tokens=True),
        facts("^(google/|models/)?gemini-[3-9]", needs_signed_calls=True),
    ],
)
