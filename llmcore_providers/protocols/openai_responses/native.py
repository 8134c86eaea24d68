"""The body and the events of `POST /responses`, as far as llmcore writes and reads them."""

from typing import Any, Literal, NotRequired, Required, TypeAlias, TypedDict

from llmcore_providers._toolkit.content import TextPiece
from llmcore_providers.protocols.endings import Count


class CacheBreakpoint(TypedDict):
    """Ends a prefix that is to be cached."""

    mode: Literal["explicit"]
    ttl: NotRequired[str]


class InputPart(TypedDict, total=False):
    """Text or media in a message or in a tool's output."""

    type: Required[str]
    text: str
    image_url: str
    audio_url: str
    file_url: str
    file_data: str
    filename: str
    prompt_cache_breakpoint: CacheBreakpoint


class InputMessage(TypedDict):
    """A message of the history."""

    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[InputPart]
    id: NotRequired[str]
    phase: NotRequired[str]


class InputFunctionCall(TypedDict):
    """An earlier call to a local tool."""

    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str
    id: NotRequired[str]


class InputFunctionOutput(TypedDict):
    """What a local tool answered."""

    type: Literal["function_call_output"]
    call_id: str
    output: str | list[InputPart]


class ReasoningItem(TypedDict, total=False):
    """The model's reasoning, which goes back as it came."""

    type: Required[Literal["reasoning"]]
    id: str | None
    summary: list[TextPiece] | None
    content: list[TextPiece] | None
    encrypted_content: str | None


InputItem: TypeAlias = InputMessage | InputFunctionCall | InputFunctionOutput | ReasoningItem
"""An entry of `input`. The items of hosted tools go there too, in their own shapes."""


class ResponsesTool(TypedDict, total=False):
    """A function, or a hosted tool with its own further keys."""

    type: Required[str]
    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool


class TextFormat(TypedDict, total=False):
    """The form of the answer."""

    type: Required[str]
    name: str
    schema: dict[str, Any]
    strict: bool


class TextSettings(TypedDict, total=False):
    """The form and length of the answer."""

    format: TextFormat
    verbosity: str


class ReasoningSettings(TypedDict, total=False):
    """How hard to reason, and what to show of it."""

    effort: str
    summary: str


class ResponsesBody(TypedDict, total=False):
    """The request. Providers may add keys of their own."""

    model: Required[str]
    input: Required[list[InputItem]]
    stream: Required[bool]
    instructions: str
    tools: list[ResponsesTool]
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any]
    max_output_tokens: int
    temperature: float
    top_p: float
    reasoning: ReasoningSettings
    text: TextSettings
    include: list[str]
    store: bool
    prompt_cache_key: str


class Annotation(TypedDict, total=False):
    """A source for a span of a message's text, or for the point `index`."""

    type: str
    url: str | None
    title: str | None
    filename: str | None
    start_index: int | None
    end_index: int | None
    index: int | None


class OutputPart(TypedDict, total=False):
    """Text, or a refusal, in a message."""

    type: str
    text: str | None
    refusal: str | None
    annotations: list[Annotation] | None


class MessageItem(TypedDict, total=False):
    """Something that the model says. `phase` tells commentary from the final answer."""

    type: Required[Literal["message"]]
    id: str | None
    content: list[OutputPart] | None
    phase: str | None


class FunctionCallItem(TypedDict, total=False):
    """A call to a local tool."""

    type: Required[Literal["function_call"]]
    name: Required[str]
    id: str | None
    call_id: str | None
    arguments: str | None
    namespace: str | None
    thought_signature: str | None  # Gemini's, through a gateway.
    caller: dict[str, Any] | None


class ApprovalRequestItem(TypedDict):
    """A call to an MCP server, which the provider makes once it is approved."""

    type: Literal["mcp_approval_request"]
    id: str
    name: str
    server_label: str
    arguments: NotRequired[str | None]


class ImageGenerationItem(TypedDict, total=False):
    """An image that a hosted tool made, in base64."""

    type: Required[Literal["image_generation_call"]]
    result: str | None


OutputItem: TypeAlias = MessageItem | FunctionCallItem | ApprovalRequestItem | ReasoningItem | ImageGenerationItem
"""An entry of `output`. Those of other types are read as `AnyItem`."""


class AnyItem(TypedDict, total=False):
    """What items of every type share."""

    type: Required[str]
    id: str | None
    call_id: str | None
    status: str | None


class TokenDetails(TypedDict, total=False):
    """Shares of the input or output tokens."""

    cached_tokens: Count
    cache_write_tokens: Count
    reasoning_tokens: Count


class ResponsesUsage(TypedDict, total=False):
    """Token counts. Both totals include their details."""

    input_tokens: Count
    output_tokens: Count
    total_tokens: Count
    input_tokens_details: TokenDetails | None
    output_tokens_details: TokenDetails | None


class IncompleteDetails(TypedDict, total=False):
    """Why a response was cut short."""

    reason: str | None


class Response(TypedDict, total=False):
    """The response as a whole, so far."""

    id: str | None
    model: str | None
    status: str | None
    output: list[OutputItem] | None
    usage: ResponsesUsage | None
    incomplete_details: IncompleteDetails | None
    error: Any


class ResponseEvent(TypedDict):
    """The response begins or ends."""

    type: Literal["response.created", "response.completed", "response.incomplete", "response.failed", "response.done"]
    response: Response


class _AboutItem(TypedDict, total=False):
    output_index: int | None
    item_id: str | None


class ItemEvent(_AboutItem):
    """An item begins or is complete."""

    type: Literal["response.output_item.added", "response.output_item.done"]
    item: OutputItem


class DeltaEvent(_AboutItem):
    """More of an item."""

    type: Literal[
        "response.output_text.delta",
        "response.refusal.delta",
        "response.reasoning_text.delta",
        "response.reasoning.delta",
        "response.reasoning_summary_text.delta",
        "response.function_call_arguments.delta",
        "response.custom_tool_call_input.delta",
    ]
    delta: str | None


class ArgumentsEvent(_AboutItem):
    """All of a call's arguments."""

    type: Literal["response.function_call_arguments.done"]
    arguments: NotRequired[str | None]


class ErrorEvent(TypedDict, total=False):
    """A failure, with its fields at the top or under `error`."""

    type: Required[Literal["error", "response.error"]]
    code: Any
    message: Any
    error: Any


ResponsesEvent: TypeAlias = ResponseEvent | ItemEvent | DeltaEvent | ArgumentsEvent | ErrorEvent
"""An event of the stream. Those of other types are skipped."""
