"""Hugging Face's Inference Providers. A suffix on the id, as in `openai/gpt-oss-120b:groq`, picks who serves it."""

from typing import TYPE_CHECKING

from llmcore.provider import Provider
from llmcore_providers._hosts import ChatOptions
from llmcore_providers.catalog import Catalog
from llmcore_providers.families.open_models import OPEN_MODELS
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT

if TYPE_CHECKING:
    from llmcore_providers.catalog.ids import HuggingfaceId


HuggingFace: Provider["HuggingfaceId", ChatOptions] = Provider.define(
    "huggingface",
    protocols=[OPENAI_CHAT],
    base_url="https://router.huggingface.co/v1",
    env=["HF_TOKEN"],
    options=ChatOptions,
    catalog=Catalog("huggingface"),
    corrections=OPEN_MODELS,
)
