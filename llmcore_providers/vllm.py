"""A vLLM server, at `VLLM_BASE_URL` or `VLLM.configure(base_url=...)`."""

from typing import Any

from llmcore.provider import Correction, Provider

from ._shared.chat import LOCAL_SERVER, SamplingOptions, chat_host
from ._shared.chat_reasoning import TEMPLATE_THINKING
from ._shared.variables import url_from
from .families.facts import facts
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES

__all__ = ["VLLM", "VLLMOptions"]


class VLLMOptions(SamplingOptions, total=False):
    """What `provider=` takes. Each goes into the body as it is."""

    chat_template_kwargs: dict[str, Any]
    include_reasoning: bool
    priority: int


VLLM: Provider[str, VLLMOptions] = chat_host(
    "vllm",
    protocols=[OPENAI_CHAT, OPENAI_RESPONSES],
    base_url=url_from("VLLM_BASE_URL"),
    env=["VLLM_API_KEY"],
    key_required=False,
    options=VLLMOptions,
    corrections=[
        *LOCAL_SERVER,
        facts("", video_parts=True),
        # It accepts a forced tool for these, and ignores it.
        Correction("gpt-oss", {"forced_tools": False}),
    ],
    patches=[TEMPLATE_THINKING],
)
