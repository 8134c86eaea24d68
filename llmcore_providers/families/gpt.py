"""OpenAI's GPT and o-series models, however a host spells their ids.

The `native` facts are `reasons_by_default`, `system_role` and `stop_sequences`, which is set only where taking them
does not depend on whether the model reasons.
"""

from llmcore.provider import Correction

O_SERIES = r"(?:^|[/.:])(?:o\d(?:-|$)|codex-mini)"
GPT_5_ONWARD = r"gpt-[5-9](?!\d)"
GPT_5_6_ONWARD = r"gpt-(?:5\.(?:[6-9]|\d\d)|[6-9](?!\d))"
FIRST_O_SERIES = r"(?:^|[/.:])o1-(?:mini|preview)"
CHAT_ONLY = rf"{FIRST_O_SERIES}|gpt-(?:4o-(?:mini-)?)?audio|gpt-.*-search-(?:preview|api)"
READS_IMAGES = rf"^(?!.*(?:{CHAT_ONLY}|o3-mini|codex-spark|realtime)).*(?:gpt-4(?:o|\.\d)|{GPT_5_ONWARD}|{O_SERIES})"

_REASONER = rf"{O_SERIES}|(?!gpt-5-chat){GPT_5_ONWARD}"
_ALWAYS_ON = r"gpt-(?:6-astra|6\.1-(?:sol|astra)|6\.[2-9]|[7-9](?!\d))"
_LOW_TO_HIGH = ("low", "medium", "high")


def _efforts(pattern: str, *efforts: str, by_default: bool = True, protocol: str | None = None) -> Correction:
    return Correction(pattern, {"reasoning_efforts": efforts, "native": {"reasons_by_default": by_default}}, protocol)


GPT: tuple[Correction, ...] = (
    Correction(r"gpt-(?:[34]|5-chat)", {"reasoning": False, "reasoning_efforts": ()}),
    Correction(_REASONER, {"reasoning": True, "native": {"system_role": "developer"}}),
    Correction(_REASONER, {"reasoning_summaries": True, "encrypted_reasoning": True}, "openai-responses"),
    Correction(GPT_5_6_ONWARD, {"input_modalities": ("text", "image", "pdf"), "structured_output": True}),
    _efforts(O_SERIES, *_LOW_TO_HIGH),
    _efforts(FIRST_O_SERIES),
    _efforts(r"o\d.*-deep-research", "medium"),
    _efforts(r"gpt-5(?![\d.]|-chat)", "minimal", *_LOW_TO_HIGH),
    _efforts(r"gpt-5-pro", "high"),
    _efforts(r"gpt-5\.1(?!\d)", "none", *_LOW_TO_HIGH, by_default=False),
    _efforts(r"gpt-5\.[2-4](?!\d)", "none", *_LOW_TO_HIGH, "xhigh", by_default=False),
    _efforts(r"gpt-5\.5(?!\d)", "none", *_LOW_TO_HIGH, "xhigh"),
    _efforts(r"gpt-5(?:\.1)?-codex", *_LOW_TO_HIGH),
    _efforts(r"gpt-5\.(?:1-codex-max|2-codex)", *_LOW_TO_HIGH, "xhigh"),
    _efforts(GPT_5_6_ONWARD, "none", *_LOW_TO_HIGH, "xhigh", "max"),
    _efforts(_ALWAYS_ON, *_LOW_TO_HIGH, "xhigh", "max"),
    # Chat has no "max".
    _efforts(GPT_5_6_ONWARD, "none", *_LOW_TO_HIGH, "xhigh", protocol="openai-chat"),
    _efforts(_ALWAYS_ON, *_LOW_TO_HIGH, "xhigh", protocol="openai-chat"),
    _efforts(r"gpt-5\.\d+-pro", "medium", "high", "xhigh"),
    _efforts(r"gpt-(?:[5-9]\.\d+-chat|chat-latest)", "medium"),
    Correction(FIRST_O_SERIES, {"native": {"system_role": "user"}}),
    Correction(r"(?:^|[/.:])(?:o1|o3-mini)(?:-|$)", {"native": {"stop_sequences": True}}),
    Correction(r"gpt-6-luna|gpt-6\.3-astra", {"native": {"stop_sequences": False}}),
    Correction(r"gpt-6\.3-astra", {"input_modalities": ("text", "image", "pdf", "audio")}, "openai-responses"),
    Correction(READS_IMAGES, {"native": {"tool_result_media": ("image", "pdf", "audio")}}, "openai-responses"),
)
"""Corrections for any provider that serves these models."""

GPT_AT_OPENAI: tuple[Correction, ...] = (
    Correction("", {"caching": "implicit"}),
    Correction("", {"hosted_tools": True}, "openai-responses"),
    # A model that reads images reads PDFs too, which the catalog says of only some.
    Correction(rf"^(?!.*{GPT_5_6_ONWARD}){READS_IMAGES}", {"input_modalities": ("text", "image", "pdf")}),
    Correction(rf"^(?!.*(?:-pro|deep-research)){READS_IMAGES}", {"structured_output": True}),
    Correction(r"gpt-4o-2024-05-13|chatgpt-4o", {"structured_output": False}),
    Correction(r"gpt-(?:4o-(?:mini-)?)?audio", {"input_modalities": ("text", "audio")}, "openai-chat"),
)
"""What also holds on OpenAI's and Azure's own servers."""
