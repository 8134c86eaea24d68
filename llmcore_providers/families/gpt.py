"""OpenAI's GPT and o-series models, however a host spells their ids.

The `native` facts are `reasons_by_default`, `stop_sequences` (false where they are always refused) and `system_role`.
"""

from llmcore.provider import Correction

O_SERIES = r"(?:^|[/.:])(?:o\d(?:-|$)|codex-mini)"
GPT_5_ONWARD = r"gpt-[5-9](?!\d)"
GPT_5_6_ONWARD = r"gpt-(?:5\.(?:[6-9]|\d\d)|[6-9](?!\d))"
FIRST_O_SERIES = r"(?:^|[/.:])o1-(?:mini|preview)"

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
    Correction(r"gpt-6-luna|gpt-6\.3-astra", {"native": {"stop_sequences": False}}),
    Correction(r"gpt-6\.3-astra", {"input_modalities": ("text", "image", "pdf", "audio")}, "openai-responses"),
    Correction(
        rf"gpt-4|{GPT_5_ONWARD}|{O_SERIES}",
        {"native": {"tool_result_media": ("image", "pdf", "audio")}},
        "openai-responses",
    ),
)
"""Corrections for any provider that serves these models."""
