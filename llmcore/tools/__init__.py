"""Functions and types to JSON Schemas, and the model's JSON back to calls and values."""

from .context import Requires, ToolContext, ToolFailure
from .local import Tool, Tools, as_tools, tool
from .output import Output, resolve_output, schema_decoder
from .plain import result_content
from .shapes import DecodeError, Decoder

__all__ = [
    "DecodeError",
    "Decoder",
    "Output",
    "Requires",
    "Tool",
    "ToolContext",
    "ToolFailure",
    "Tools",
    "as_tools",
    "resolve_output",
    "result_content",
    "schema_decoder",
    "tool",
]
