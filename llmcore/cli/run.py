"""`run`: one turn, with the answer on stdout and everything about it on stderr."""

import json
from argparse import Namespace
from contextlib import closing

import trio

import llmcore
from llmcore import LLMError, Media, Model, Request, TurnResult, schema

from .inputs import request_from
from .selection import named_model, running
from .terminal import StreamedText, dollars, note, show

_UNFINISHED = {
    "length": "the answer was cut short by the token limit; raise --max-tokens",
    "content-filter": "the answer was cut short or refused by the provider's content filter",
    "pause": "the answer was cut short: the provider paused the turn",
    "other": "the answer may have been cut short: the provider ended it with {native!r}",
    "tool-calls": "the model asked for tools, which this command does not run",
}


def main(arguments: Namespace) -> int:
    """Ask the model, and print its answer as it comes."""
    model = named_model(arguments.model, arguments.base_url)
    trio.run(_run, model, request_from(arguments), arguments.json)
    return 0


async def _run(named: Model, request: Request, as_json: bool) -> None:
    async with running(named) as model:
        started = trio.current_time()
        result = await (_print_events if as_json else _print_answer)(model, request)
        seconds = trio.current_time() - started
    if warning := _UNFINISHED.get(result.finish_reason):
        note("llmcore: " + warning.format(native=result.native_finish_reason))
    if not as_json and any(isinstance(part, Media) for part in result.message.content):
        note("llmcore: the answer also has media, which only --json prints")
    used = result.usage
    sent, received = ("?" if count is None else count for count in (used.input_tokens, used.output_tokens))
    cost = dollars(result.cost) if result.cost else "cost unknown"
    note(f"{model} | {sent} tokens in, {received} out | {cost} | {seconds:.2f} s")


async def _print_answer(model: Model, request: Request) -> TurnResult:
    if request.output:
        # Output is printed only once it has met its schema, so that a script can trust it.
        result = await llmcore.generate_turn(model, request=request)
        if result.has_output:
            show(json.dumps(result.output))
    else:
        with closing(StreamedText()) as answer:
            async with llmcore.stream_turn(model, request=request) as turn:
                async for piece in turn.text():
                    answer.write(piece)
        result = turn.result
    for call in result.tool_calls:
        show(schema.dumps(call))
    return result


async def _print_events(model: Model, request: Request) -> TurnResult:
    try:
        async with llmcore.stream_turn(model, request=request) as turn:
            async for event in turn:
                show(schema.dumps(event))
    except LLMError as error:
        show(schema.dumps(error))
        raise
    return turn.result
