"""Any server that speaks OpenAI's Chat Completions: `OpenAICompatible.configure(base_url=..., api_key=...)`.

It reads no key from the environment, so none can reach a server that it was not meant for. Fields that only your
server knows go in `http=HttpOverlay(body=...)`.
"""

from llmcore.provider import Provider
from llmcore_providers._gateways import EVERY_FAMILY, FAMILY_PATCHES
from llmcore_providers._hosts import ChatOptions
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

OpenAICompatible: Provider[str, ChatOptions] = Provider.define(
    "openai-compatible",
    protocols=[OPENAI_CHAT],
    key_required=False,
    options=ChatOptions,
    corrections=EVERY_FAMILY,
    patches=FAMILY_PATCHES,
)
