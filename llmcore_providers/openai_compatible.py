"""Any server that speaks OpenAI's Chat Completions: `OpenAICompatible.configure(base_url=..., api_key=...)`.

It reads no key from the environment, so none can reach a server that it was not meant for.
"""

from llmcore.provider import Provider
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

OpenAICompatible: Provider[str] = Provider.define("openai-compatible", protocols=[OPENAI_CHAT], key_required=False)
