"""Token counts, whichever way the host spells and sums them."""

from llmcore import Usage
from llmcore_providers.protocols.endings import Count, tokens

from .native import ChatUsage


def read_usage(usage: ChatUsage, family: str) -> Usage:
    """The portable form of a host's report."""
    prompt, completion = tokens(usage.get("prompt_tokens")), tokens(usage.get("completion_tokens"))
    total = tokens(usage.get("total_tokens"))
    inputs, outputs = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    reasoning = _first(outputs.get("reasoning_tokens"), usage.get("reasoning_tokens"))
    if prompt is not None and completion is not None and total is not None:
        # Grok and Gemini count reasoning in the total alone, and Gemini may not say how much it was.
        uncounted = total - prompt - completion
        if uncounted > 0 and (uncounted == reasoning or (reasoning is None and "gemini" in family)):
            completion, reasoning = completion + uncounted, uncounted
    return Usage(
        input_tokens=prompt,
        output_tokens=completion,
        reasoning_tokens=reasoning,
        cache_read_input_tokens=_first(
            inputs.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("cached_tokens"),
            usage.get("num_cached_tokens"),
        ),
        cache_write_input_tokens=_first(
            inputs.get("cache_write_tokens"),
            inputs.get("cache_creation_input_tokens"),
            usage.get("cache_creation_input_tokens"),
        ),
        total_tokens=total if prompt is None or completion is None else None,
        native=usage,
    )


def _first(*counts: Count) -> int | None:
    return next((round(count) for count in counts if count is not None), None)
