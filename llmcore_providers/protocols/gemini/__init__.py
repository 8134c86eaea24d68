"""Google's `streamGenerateContent`, on the Gemini API and on Vertex AI. Experimental."""

from llmcore.provider import Merge, Protocol, Slot
from llmcore_providers.patches.common import COMMON
from llmcore_providers.protocols.failures import classify

from .framing import GeminiFramer
from .lower import lower, path
from .native import GeminiBody, GeminiChunk
from .options import GeminiOptions, lower_options
from .patches import PATCHES, SANITIZE_JSON_SCHEMA
from .schema import accepts_output_schema
from .stream import GeminiStream
from .tools import GoogleTools

__all__ = [
    "GEMINI",
    "SANITIZE_JSON_SCHEMA",
    "GeminiBody",
    "GeminiChunk",
    "GeminiOptions",
    "GoogleTools",
    "lower_options",
]

GEMINI: Protocol[GeminiBody] = Protocol(
    id="gemini",
    path=path,
    lower=lower,
    laws={Slot.EXTENSIONS: Merge.deep("generationConfig", "toolConfig", "labels")},
    body_type=GeminiBody,
    accepts_schema=accepts_output_schema,
    framing=GeminiFramer,
    event_type=GeminiChunk,
    initial=GeminiStream,
    step=GeminiStream.step,
    finished=GeminiStream.finished,
    flush=GeminiStream.flush,
    classify=classify,
    patches=(*COMMON, *PATCHES),
    capabilities={"streamed_tool_input": False, "caching": "implicit"},
)
"""The `gemini` protocol."""
