"""Chat Completions on the wire: OpenAI's fields, and those that compatible hosts have added."""

from typing import Any, Literal, NotRequired, Required, TypeAlias, TypedDict

from llmcore_providers._toolkit.content import CacheControl, TextPiece
from llmcore_providers.protocols.endings import Count

# The request


class _Cacheable(TypedDict, total=False):
    cache_control: CacheControl
    prompt_cache_breakpoint: dict[str, str]


class Link(TypedDict):
    """A URL, which may be a data URL."""

    url: str


class TextPart(_Cacheable):
    """Text in a message."""

    type: Literal["text"]
    text: str


class ImagePart(_Cacheable):
    """An image in a user message."""

    type: Literal["image_url"]
    image_url: Link


class VideoPart(_Cacheable):
    """A video in a user message, on the hosts that take one."""

    type: Literal["video_url"]
    video_url: Link


class AudioPart(_Cacheable):
    """Base64 `data` in a named `format`, or for Mistral the base64 alone."""

    type: Literal["input_audio"]
    input_audio: dict[str, str] | str


class FilePart(_Cacheable):
    """A document: its `filename`, and `file_data` as a URL."""

    type: Literal["file"]
    file: dict[str, str]


class ThinkingPart(TypedDict):
    """Reasoning, as Mistral puts it inside `content`."""

    type: Literal["thinking"]
    thinking: NotRequired["list[TextPart | ThinkingPart] | str | None"]
    signature: NotRequired[str | None]


ContentPart: TypeAlias = TextPart | ImagePart | VideoPart | AudioPart | FilePart | ThinkingPart


class FunctionCall(TypedDict):
    """A function's name, and its arguments as JSON text."""

    name: str
    arguments: str


class MessageToolCall(_Cacheable):
    """A call in an assistant message. Gemini's signature is in `extra_content`."""

    id: str
    type: Literal["function"]
    function: FunctionCall
    extra_content: NotRequired[dict[str, Any]]


class ChatMessage(TypedDict, total=False):
    """One entry of `messages`."""

    role: Required[Literal["system", "developer", "user", "assistant", "tool"]]
    content: str | list[ContentPart] | None
    tool_calls: list[MessageToolCall]
    tool_call_id: str
    reasoning: str
    reasoning_content: str
    reasoning_details: list[dict[str, Any]]


class Function(TypedDict):
    """What the model is told about a function."""

    name: str
    description: NotRequired[str]
    parameters: dict[str, Any]


class ChatTool(_Cacheable):
    """A function, or a tool that the host runs."""

    type: str
    function: NotRequired[Function]


class ResponseFormat(TypedDict):
    """The form that the answer must have."""

    type: str
    json_schema: NotRequired[dict[str, Any]]


class ChatBody(TypedDict, total=False):
    """The body of `POST /chat/completions`."""

    model: Required[str]
    messages: Required[list[ChatMessage]]
    stream: Required[bool]
    stream_options: dict[str, bool]
    tools: list[ChatTool]
    tool_choice: str | dict[str, Any]
    parallel_tool_calls: bool
    response_format: ResponseFormat
    max_tokens: int
    max_completion_tokens: int
    temperature: float
    top_p: float
    top_k: int
    stop: list[str]
    seed: int
    frequency_penalty: float
    presence_penalty: float
    reasoning_effort: str
    prompt_cache_key: str


# The stream. Hosts leave out, or send null for, nearly anything.


class FunctionDelta(TypedDict, total=False):
    """A piece of a call. Some hosts send the arguments whole, as an object, or a piece that is a number as one."""

    name: str | None
    arguments: str | float | dict[str, Any] | None


class ToolCallDelta(TypedDict, total=False):
    """A piece of a call, with whatever says which call it is."""

    index: int | None
    id: str | int | None
    function: FunctionDelta | None
    extra_content: dict[str, Any] | None


class ReasoningDetail(TypedDict, total=False):
    """A piece of signed or encrypted reasoning: OpenRouter's `reasoning_details`, or LiteLLM's `thinking_blocks`."""

    type: str | None
    text: str | None
    summary: str | None
    thinking: str | None
    signature: str | None
    data: str | None


class UrlCitation(TypedDict, total=False):
    """A web page, and the span of the answer that it supports."""

    url: str | None
    title: str | None
    content: str | None
    start_index: int | None
    end_index: int | None


class Annotation(TypedDict, total=False):
    """A note on the answer."""

    url_citation: UrlCitation | None


class SearchResult(TypedDict, total=False):
    """One of Perplexity's sources."""

    url: str | None
    title: str | None
    snippet: str | None


class ExecutedTool(TypedDict, total=False):
    """A tool that Groq ran. It is reported once when it starts, and again with its `output`."""

    index: int | None
    type: str | None
    name: str | None
    arguments: str | None
    output: Any


class AudioDelta(TypedDict, total=False):
    """More of a spoken answer: base64 samples, and their words."""

    data: str | None
    transcript: str | None


class GeneratedImage(TypedDict, total=False):
    """An image that the model made."""

    image_url: Link | None


class ReasoningContent(TypedDict):
    """Reasoning inside `content`, in the shape that Responses gives it, as on Databricks."""

    type: Literal["reasoning"]
    text: NotRequired[str | None]
    summary: NotRequired[list[TextPiece] | None]
    content: NotRequired[list[TextPiece] | None]


class Delta(TypedDict, total=False):
    """What a chunk adds to the message. Some hosts send a token that looks like a number as one."""

    content: str | float | list[TextPart | ThinkingPart | ReasoningContent] | None
    refusal: str | None
    reasoning_content: str | float | None
    reasoning: str | float | None
    reasoning_text: str | None
    reasoning_opaque: str | None
    reasoning_details: list[ReasoningDetail] | None
    thinking_blocks: list[ReasoningDetail] | None
    tool_calls: list[ToolCallDelta] | None
    function_call: FunctionDelta | None
    executed_tools: list[ExecutedTool] | None
    annotations: list[Annotation] | None
    images: list[GeneratedImage] | None
    audio: AudioDelta | None
    extra_content: dict[str, Any] | None


class TokenDetails(TypedDict, total=False):
    """Shares of the prompt's or the completion's tokens."""

    audio_tokens: Count
    cached_tokens: Count
    cache_write_tokens: Count
    cache_creation_input_tokens: Count
    reasoning_tokens: Count


class ChatUsage(TokenDetails, total=False):
    """Token counts. Some hosts put the details at this level."""

    prompt_tokens: Count
    completion_tokens: Count
    total_tokens: Count
    prompt_tokens_details: TokenDetails | None
    completion_tokens_details: TokenDetails | None
    prompt_cache_hit_tokens: Count
    num_cached_tokens: Count


class Choice(TypedDict, total=False):
    """One answer's share of a chunk. Moonshot reports usage here."""

    index: int | None
    delta: Delta | None
    message: Delta | None
    finish_reason: str | None
    native_finish_reason: str | None
    usage: ChatUsage | None
    error: Any


class GroqExtension(TypedDict, total=False):
    """Groq's usage, or why it stopped early."""

    usage: ChatUsage | None
    error: Any


class ChatChunk(TypedDict, total=False):
    """One event of the stream."""

    id: str | int | None
    model: str | None
    choices: list[Choice] | None
    usage: ChatUsage | None
    x_groq: GroqExtension | None
    citations: list[Any] | None
    search_results: list[SearchResult] | None
