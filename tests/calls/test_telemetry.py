"""Spans and metrics, as the OpenTelemetry SDK sees them."""

import httpx
import pytest
import trio
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import llmcore
from tests.support.wire import Calls, Says, openai_chat

KEY = "private-key"


@pytest.fixture(scope="module")
def sdk():
    exporter, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(tracing)
    metrics.set_meter_provider(MeterProvider([reader]))
    yield exporter, reader
    exporter.shutdown()


@pytest.fixture
def spans(sdk):
    sdk[0].clear()
    return sdk[0].get_finished_spans


def model(*responses):
    queue = list(responses)
    return openai_chat.model(api_key=KEY, transport=httpx.MockTransport(lambda _: queue.pop(0)))


def answer(*blocks):
    return httpx.Response(200, content=b"".join(openai_chat.frames(*blocks)))


def failure(status):
    return httpx.Response(status, json={"error": {"message": f"private-complaint {KEY}"}}, headers={"retry-after": "0"})


def look(what: str) -> str:
    with trace.get_tracer("app").start_as_current_span("inside"):
        return "private-result"


def agent():
    asks = answer(Calls("c1", "look", ['{"what": "private-argument"}']))
    return model(failure(503), asks, answer(Says(["private-output"])))


OPTIONS = {"prompt": "private-prompt", "system": "private-system", "tools": [look], "max_tokens": 50}


def tree(spans, parent=None):
    children = [span for span in spans if (span.parent and span.parent.span_id) == parent]
    children.sort(key=lambda span: span.start_time)
    return [(span.name.split()[0], *tree(spans, span.context.span_id)) for span in children]


RUN = (
    "invoke_agent",
    ("chat", ("POST",), ("retry",), ("POST",)),
    ("execute_tool", ("inside",)),
    ("chat", ("POST",)),
)


async def test_the_span_tree_holds_metadata_only(spans):
    with trace.get_tracer("app").start_as_current_span("app"):
        await llmcore.generate(agent(), **OPTIONS)

    assert tree(spans()) == [("app", RUN)]
    assert "private" not in "".join(span.to_json() for span in spans())
    turn = next(span.attributes for span in spans() if span.name.startswith("chat"))
    assert turn["gen_ai.response.finish_reasons"] == ("tool-calls",)
    assert (turn["gen_ai.request.max_tokens"], turn["gen_ai.usage.input_tokens"]) == (50, 10)
    assert next(span for span in spans() if span.name == "invoke_agent").attributes["gen_ai.usage.output_tokens"] == 10


async def test_concurrent_runs_keep_their_own_parents(spans):
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(lambda: llmcore.generate(agent(), **OPTIONS))
    assert tree(spans()) == [RUN] * 3


async def test_errors_are_recorded_by_class_only(spans):
    def crash(what: str) -> str:
        raise ValueError(what)

    with pytest.raises(llmcore.AuthenticationError):
        await llmcore.generate(model(failure(401)), "Hi")
    assert [span.attributes["error.type"] for span in spans()] == ["AuthenticationError"] * 3
    with pytest.raises(llmcore.ToolExecutionError):
        await llmcore.generate(agent(), "Hi", tools={"look": crash})
    assert "private" not in "".join(span.to_json() for span in spans())


async def test_a_malformed_address_is_neither_recorded_nor_a_crash(spans):
    with pytest.raises(llmcore.InvalidRequestError):
        await llmcore.generate_turn(openai_chat.model(base_url="http://me:private@[private/v1"), "Hi")
    assert "private" not in "".join(span.to_json() for span in spans())


async def test_content_is_recorded_on_request_but_never_the_key(spans):
    with llmcore.provide(capture_content=True):
        await llmcore.generate(agent(), **OPTIONS)
    recorded = "".join(span.to_json() for span in spans())
    for what in ("prompt", "system", "argument", "result", "output", "complaint"):
        assert f"private-{what}" in recorded
    assert KEY not in recorded


async def test_metrics(sdk):
    await llmcore.generate(agent(), **OPTIONS)
    data = sdk[1].get_metrics_data()
    scope = next(scope for scope in data.resource_metrics[0].scope_metrics if scope.scope.name == "llmcore")
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    assert set(points) == {
        "gen_ai.client.operation.duration",
        "gen_ai.client.operation.time_to_first_chunk",
        "gen_ai.client.token.usage",
        "llmcore.retries",
    }
    tokens = {point.attributes["gen_ai.token.type"]: point.max for point in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 10, "output": 5}
    assert "private" not in data.to_json()
