"""The body and events of Bedrock's ConverseStream. Its unions are objects with exactly one key."""

from typing import Any, Literal, NotRequired, Required, TypedDict

from llmcore_providers._toolkit.content import TextPiece
from llmcore_providers.protocols.endings import Count


class Source(TypedDict, total=False):
    """Where media is: `bytes`, as base64, the `text` of a document, or an object in S3."""

    bytes: str
    text: str
    s3Location: dict[str, str]


class MediaBlock(TypedDict):
    """An image, document, video or sound. Only a document has a `name` and `citations`."""

    format: NotRequired[str]
    source: Source
    name: NotRequired[str]
    citations: NotRequired[dict[str, bool]]


class CachePoint(TypedDict):
    """Caches everything before it."""

    type: Literal["default"]
    ttl: NotRequired[str]


class ToolUse(TypedDict):
    """A call. `type` is `server_tool_use` if Bedrock ran it."""

    toolUseId: str
    name: str
    input: dict[str, Any]
    type: NotRequired[str]


class ToolResultBlock(TypedDict):
    """The answer to a call."""

    toolUseId: str
    content: list["ContentBlock"]
    status: NotRequired[str]
    type: NotRequired[str]


class ReasoningContent(TypedDict, total=False):
    """Reasoning: `reasoningText` has `text` and perhaps a `signature`."""

    reasoningText: dict[str, str]
    redactedContent: str


class ContentBlock(TypedDict, total=False):
    """One block of a message, a tool result or the system prompt."""

    text: str
    json: Any
    image: MediaBlock
    document: MediaBlock
    video: MediaBlock
    audio: MediaBlock
    toolUse: ToolUse
    toolResult: ToolResultBlock
    reasoningContent: ReasoningContent
    cachePoint: CachePoint


class Turn(TypedDict):
    """A message. Roles must alternate."""

    role: Literal["user", "assistant", "system"]
    content: list[ContentBlock]


class ToolSpec(TypedDict):
    """A function. Its schema is under `inputSchema.json`."""

    name: str
    description: NotRequired[str]
    inputSchema: dict[str, Any]


class Tool(TypedDict, total=False):
    """One entry of the tool list."""

    toolSpec: ToolSpec
    systemTool: dict[str, str]
    cachePoint: CachePoint


class ToolConfig(TypedDict):
    """The tools, and a choice of `auto`, `any` or `tool`."""

    tools: list[Tool]
    toolChoice: NotRequired[dict[str, dict[str, str]]]


class InferenceConfig(TypedDict, total=False):
    """The settings that all models share."""

    maxTokens: int
    temperature: float
    topP: float
    stopSequences: list[str]


class OutputConfig(TypedDict, total=False):
    """Structured output, and reasoning effort."""

    textFormat: dict[str, Any]
    effort: str


class GuardrailConfig(TypedDict):
    """The guardrail that checks the conversation."""

    guardrailIdentifier: str
    guardrailVersion: str
    trace: NotRequired[Literal["enabled", "disabled", "enabled_full"]]
    streamProcessingMode: NotRequired[Literal["sync", "async"]]


class Extensions(TypedDict, total=False):
    """The fields of the body that have no portable form."""

    additionalModelRequestFields: dict[str, Any]
    additionalModelResponseFieldPaths: list[str]
    guardrailConfig: GuardrailConfig
    performanceConfig: dict[str, str]
    projectIdentifier: str
    promptVariables: dict[str, dict[str, str]]
    requestMetadata: dict[str, str]
    serviceTier: dict[str, str]


class Body(Extensions, total=False):
    """A request. The model's id is in the URL."""

    messages: Required[list[Turn]]
    system: list[ContentBlock]
    inferenceConfig: InferenceConfig
    toolConfig: ToolConfig
    outputConfig: OutputConfig


class ToolUseStart(TypedDict):
    """The head of a call."""

    name: str
    toolUseId: NotRequired[str | None]
    type: NotRequired[str | None]


class ToolResultStart(TypedDict):
    """The head of a hosted tool's result."""

    toolUseId: str
    type: NotRequired[str | None]
    status: NotRequired[str | None]


class ImageStart(TypedDict):
    """The head of an image."""

    format: str


class BlockStart(TypedDict, total=False):
    """The head of a block. Text and reasoning have none."""

    toolUse: ToolUseStart | None
    toolResult: ToolResultStart | None
    image: ImageStart | None


class ToolUseDelta(TypedDict, total=False):
    """More arguments, as JSON text."""

    input: str | None


class ReasoningDelta(TypedDict, total=False):
    """More reasoning, its signature, or its encrypted form."""

    text: str | None
    signature: str | None
    redactedContent: str | None


class WebLocation(TypedDict, total=False):
    """A cited page."""

    url: str | None
    domain: str | None


class DocumentLocation(TypedDict, total=False):
    """A range of pages, characters or chunks in one of the request's documents."""

    documentIndex: int | None
    start: int | None
    end: int | None


class CitationLocation(TypedDict, total=False):
    """Where a source is."""

    web: WebLocation | None
    documentPage: DocumentLocation | None
    documentChar: DocumentLocation | None
    documentChunk: DocumentLocation | None


class CitationDelta(TypedDict, total=False):
    """A source for the text of its block."""

    title: str | None
    source: str | None
    sourceContent: list[TextPiece] | None
    location: CitationLocation | None


class ImageDelta(TypedDict, total=False):
    """More of an image, or why there is none."""

    source: Source | None
    error: dict[str, Any] | None


class Delta(TypedDict, total=False):
    """More of a block."""

    text: str | None
    toolUse: ToolUseDelta | None
    toolResult: list[dict[str, Any]] | None
    reasoningContent: ReasoningDelta | None
    citation: CitationDelta | None
    image: ImageDelta | None


class BlockEvent(TypedDict, total=False):
    """The start, a delta or the end of a block."""

    contentBlockIndex: int
    start: BlockStart | None
    delta: Delta | None


class MessageStop(TypedDict):
    """The end of the answer."""

    stopReason: str
    additionalModelResponseFields: NotRequired[Any]


class CacheDetail(TypedDict):
    """The cache writes of one lifetime."""

    ttl: str
    inputTokens: Count


class TokenUsage(TypedDict, total=False):
    """Token counts. `inputTokens` leaves out the cache's."""

    inputTokens: Count
    outputTokens: Count
    cacheReadInputTokens: Count
    cacheWriteInputTokens: Count
    cacheDetails: list[CacheDetail] | None


class RouterTrace(TypedDict, total=False):
    """The model that a prompt router chose."""

    invokedModelId: str | None


class Trace(TypedDict, total=False):
    """What a guardrail or prompt router did."""

    promptRouter: RouterTrace | None


class Metadata(TypedDict, total=False):
    """The trailer. It can come before or after `messageStop`."""

    usage: TokenUsage | None
    trace: Trace | None


class Event(TypedDict, total=False):
    """A frame's payload, under its event type."""

    contentBlockStart: BlockEvent
    contentBlockDelta: BlockEvent
    contentBlockStop: BlockEvent
    messageStop: MessageStop
    metadata: Metadata


KNOWN_BLOCKS = frozenset({"text", "toolUse", "toolResult", "reasoningContent", "citation", "citationsContent", "image"})
"""The kinds of block and delta that become parts. Any other is kept as a result without a call."""
