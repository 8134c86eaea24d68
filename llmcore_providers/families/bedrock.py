"""What is true of each vendor's models on Bedrock.

The corrections state these `native` facts, beside those that the common patches and Claude's read:

- `effort_field`, `top_k_field`: the model's spelling of these in `additionalModelRequestFields`.
- `rejects`: the fields of a `Request` that it does not take.
- `assistant_first`, `assistant_last`: the conversation may start, or end, with the model's own turn.
- `beside_tool_results`: the only modalities that may share a turn with tool results, if there is a limit.
- `s3_media`: it reads `s3://` URLs.
- `hour_cache`: a cache point can last an hour.
- `signs_reasoning`: reasoning is valid only with its signature.
"""

from llmcore import JSON
from llmcore.provider import Correction

_NO_TUNING = ("stop", "temperature", "top_p")


def _facts(pattern: str, **native: JSON) -> Correction:
    return Correction(pattern, {"native": native})


def _efforts(pattern: str, field: str, *efforts: str) -> Correction:
    return Correction(pattern, {"reasoning": True, "reasoning_efforts": efforts, "native": {"effort_field": field}})


BEDROCK_MODELS: tuple[Correction, ...] = (
    # An effort that the catalog lists cannot be sent until its field is known.
    Correction("^(?!.*claude)", {"reasoning_efforts": ()}),
    _facts(
        "claude",
        top_k_field="top_k",
        assistant_first=True,
        assistant_last=True,
        beside_tool_results=("text", "image"),
        tool_result_media=("image", "pdf"),
        hour_cache=True,
        signs_reasoning=True,
    ),
    _facts(r"claude-(3|[a-z]+-4-(1-|20))", hour_cache=False),
    Correction(r"claude-opus-(4-[78]|5)", {"structured_output": True}),
    Correction(r"amazon\.nova", {"caching": "markers"}),
    _facts(r"amazon\.nova", top_k_field="inferenceConfig.topK", assistant_last=True, s3_media=True),
    Correction(
        r"amazon\.nova-(?!micro)",
        {"input_modalities": ("text", "image", "video", "pdf"), "native": {"tool_result_media": ("image",)}},
    ),
    Correction(r"amazon\.nova-(premier|[2-9])", {"hosted_tools": True}),
    _efforts(r"amazon\.nova-[2-9]", "reasoningConfig", "none", "low", "medium", "high"),
    Correction(r"\b(meta|cohere|ai21|writer)\.|deepseek\.r1", {"forced_tools": False}),
    _facts(r"\b(meta|mistral|writer)\.", beside_tool_results=()),
    _facts(r"meta\.llama4", tool_result_media=("image",)),
    _facts(r"\b(qwen|zai|moonshot(ai)?)\.", assistant_first=True),
    _facts(r"\b(qwen|zai|moonshot(ai)?|google|minimax|nvidia|openai)\.|deepseek\.v|palmyra-vision", rejects=("stop",)),
    _facts(r"devstral|magistral|ministral-3|mistral-large-3|voxtral", rejects=("stop",)),
    _efforts(r"deepseek\.v3\.|zai\.glm", "reasoning_effort", "none", "high"),
    _efforts(r"zai\.glm-(5\.[3-9]|[6-9])", "reasoning_effort", "low", "medium", "high", "xhigh", "max"),
    _efforts(r"qwen\.qwen3-32b", "reasoning_config", "none", "low", "high"),
    _efforts(r"openai\.gpt-oss", "reasoning_effort", "low", "medium", "high"),
    _efforts(r"openai\.gpt-\d", "reasoning.effort", "none", "low", "medium", "high", "xhigh"),
    _efforts(r"gpt-(6-astra|6\.1-sol|6\.[2-9]|[7-9])", "reasoning.effort", "low", "medium", "high", "xhigh"),
    _efforts(r"xai\.grok", "reasoning.effort", "low", "medium", "high"),
    _efforts(r"xai\.grok-(4\.[6-9]|[5-9])", "reasoning.effort", "low", "medium", "high", "xhigh"),
    Correction(r"openai\.gpt-\d|xai\.grok", {"input_modalities": ("text", "image"), "native": {"rejects": _NO_TUNING}}),
)
"""Corrections for Bedrock's model ids. They go after Claude's own."""
