"""xAI's Grok models, however a host spells their ids."""

from llmcore.provider import Correction

from .facts import LEVELS, facts, reasons

# 4.20 came before 4.3: it is no later minor version.
_4_3_ONWARD = r"grok-(?:4\.[3-9]|[5-9]|latest)"

GROK: tuple[Correction, ...] = (
    facts(r"grok-(?!2)", frequency_penalty=False, presence_penalty=False),
    Correction(r"grok-(?:[4-9]|code|build|latest)", {"structured_output": True}),
    Correction(r"grok-(?!.*non-reasoning)(?:[4-9]|3-mini|code|build|latest)", {"encrypted_reasoning": True}),
    reasons(r"grok-3-mini", "low", "high"),
    Correction(r"grok-(?:4\.[7-9]|[5-9]|latest)", {"input_modalities": ("text", "image", "pdf")}),
    reasons(_4_3_ONWARD, *LEVELS, "xhigh"),
    reasons(r"grok-(?:4\.[45]|build-latest)", *LEVELS),
    Correction(r"grok-(?:4\.3|latest)", {"reasoning_efforts": ("none", *LEVELS)}),
)
"""Corrections for any provider that serves these models."""
