"""What is true of each vendor's models on Bedrock."""

from llmcore.provider import Correction

from .facts import COMMON_IMAGE_TYPES, PLAIN_TOOL_NAME, facts


def _efforts(pattern: str, field: str, *efforts: str) -> Correction:
    return Correction(pattern, {"reasoning": True, "reasoning_efforts": efforts, "native": {"effort_field": field}})


BEDROCK_MODELS: tuple[Correction, ...] = (
    facts("", image_types=COMMON_IMAGE_TYPES, tool_name_pattern=PLAIN_TOOL_NAME),
    facts(r"^(?!.*(claude|amazon\.nova))", top_k=False),
    # An effort that the catalog lists cannot be sent until its field is known.
    Correction("^(?!.*claude)", {"reasoning_efforts": ()}),
    facts(
        "claude",
        top_k_field="top_k",
        assistant_first=True,
        beside_tool_results=("text", "image"),
        tool_result_media=("image", "pdf"),
        hour_cache=True,
        signs_reasoning=True,
    ),
    facts(r"claude-(3|[a-z]+-4-(1-|20))", hour_cache=False),
    Correction(r"claude-opus-(4-[78]|5)", {"structured_output": True}),
    Correction(r"amazon\.nova", {"caching": "markers"}),
    facts(r"amazon\.nova", top_k_field="inferenceConfig.topK", prefill=True, s3_media=True),
    Correction(
        r"amazon\.nova-(?!micro)",
        {"input_modalities": ("text", "image", "video", "pdf"), "native": {"tool_result_media": ("image",)}},
    ),
    Correction(r"amazon\.nova-(premier|[2-9])", {"hosted_tools": True}),
    _efforts(r"amazon\.nova-[2-9]", "reasoningConfig", "none", "low", "medium", "high"),
    Correction(r"\b(meta|cohere|ai21|writer)\.|deepseek\.r1", {"forced_tools": False}),
    facts(r"\b(meta|mistral|writer)\.", beside_tool_results=()),
    facts(r"meta\.llama4", tool_result_media=("image",)),
    facts(r"\b(qwen|zai|moonshot(ai)?)\.", assistant_first=True),
    facts(r"\b(qwen|zai|moonshot(ai)?|google|minimax|nvidia|openai)\.|deepseek\.v|palmyra-vision", stop=False),
    facts(r"devstral|magistral|ministral-3|mistral-large-3|voxtral", stop=False),
    _efforts(r"deepseek\.v3\.|zai\.glm", "reasoning_effort", "none", "high"),
    _efforts(r"zai\.glm-(5\.[3-9]|[6-9])", "reasoning_effort", "low", "medium", "high", "xhigh", "max"),
    _efforts(r"qwen\.qwen3-32b", "reasoning_config", "none", "low", "high"),
    _efforts(r"openai\.gpt-oss", "reasoning_effort", "low", "medium", "high"),
    _efforts(r"openai\.gpt-\d", "reasoning.effort", "none", "low", "medium", "high", "xhigh"),
    _efforts(r"gpt-(6-astra|6\.1-sol|6\.[2-9]|[7-9])", "reasoning.effort", "low", "medium", "high", "xhigh"),
    _efforts(r"xai\.grok", "reasoning.effort", "low", "medium", "high"),
    _efforts(r"xai\.grok-(4\.[6-9]|[5-9])", "reasoning.effort", "low", "medium", "high", "xhigh"),
    Correction(r"openai\.gpt-\d|xai\.grok", {"input_modalities": ("text", "image")}),
    facts(r"openai\.gpt-\d|xai\.grok", stop=False, temperature=False, top_p=False),
)
"""Corrections for Bedrock's model ids. They go after Claude's own."""
