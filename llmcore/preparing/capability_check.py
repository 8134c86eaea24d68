"""Refusing, before any I/O, what a model cannot do without changing the request's meaning."""

from llmcore.errors import InvalidRequestError, UnsupportedCapabilityError
from llmcore.provider import Context, Model, Protocol, by_round
from llmcore.values import Media, Message, Request, ToolChoice, ToolResult


def unsupported(context: Context, what: str, **override: object) -> UnsupportedCapabilityError:
    return UnsupportedCapabilityError(
        f"{context.provider}:{context.model} is not known to {what}; if it can, pass capabilities={override}"
    )


def check_tool_choice(request: Request) -> None:
    choice = request.tool_choice
    if isinstance(choice, ToolChoice) and all(tool.name != choice.name for tool in request.tools):
        raise InvalidRequestError(f"tool_choice names {choice.name!r}, which is not in tools")
    if choice == "required" and not request.tools:
        raise InvalidRequestError("tool_choice is 'required', but there are no tools")


def check_settings(request: Request, protocol: Protocol) -> None:
    for name in protocol.lacks:
        if getattr(request, name) not in (None, ()):
            raise UnsupportedCapabilityError(f"the {protocol.id} protocol cannot send {name}; leave it out")


def _check_native(request: Request, context: Context) -> None:
    """Native fields that would be passed over in silence, or make calls come back under another name."""
    provider, protocol = context.provider, context.protocol
    if protocol in request.native and provider not in request.native:
        raise InvalidRequestError(f"a request's native options go by provider: write {provider!r} for {protocol!r}")
    for tool in request.function_tools:
        if provider in tool.native and protocol not in tool.native:
            raise InvalidRequestError(
                f"the native fields of the tool {tool.name!r} go by protocol: write {protocol!r} for {provider!r}"
            )
        if (name := tool.native.get(protocol, {}).get("name", tool.name)) != tool.name:
            raise InvalidRequestError(f"the tool {tool.name!r} would be called as {name!r}; give it that name itself")


def check_capabilities(request: Request, context: Context) -> None:
    _check_native(request, context)
    able = context.capabilities
    for media in _media_in(request.messages, context):
        if media.modality not in able.input_modalities:
            modalities = [*able.input_modalities, media.modality]
            raise unsupported(context, f"read {media.media_type}", input_modalities=modalities)
    if request.function_tools and not able.tools:
        raise unsupported(context, "call tools", tools=True)
    if request.forces_tool and not able.forced_tools:
        raise unsupported(context, "take a forced tool_choice", forced_tools=True)
    for tool in request.hosted_tools:
        if context.provider not in tool.providers or context.protocol != tool.protocol:
            raise UnsupportedCapabilityError(
                f"the hosted tool {tool.name!r} runs only on {' or '.join(tool.providers)} over {tool.protocol}, "
                f"not on {context.provider} over {context.protocol}; remove it, as capabilities= cannot help"
            )
        if not able.hosted_tools:
            raise unsupported(context, f"run the hosted tool {tool.name!r}", hosted_tools=True)


@by_round
def _media_in(messages: tuple[Message, ...], _: Context) -> list[Media]:
    found: list[Media] = []
    for message in messages:
        for part in message.content:
            if type(part) is Media:
                found.append(part)
            elif type(part) is ToolResult:
                found += part.media
    return found


def unpriced(model: Model, limit: str) -> UnsupportedCapabilityError:
    """The error for a limit in dollars on a model whose prices are not known."""
    advice = "give them per million tokens with capabilities={'prices': {'input': ..., 'output': ...}}"
    problem = f"{limit}, but {model} has no prices; {advice}"
    return UnsupportedCapabilityError(problem, stage="options", provider=model.provider.id, model=model.id)
