"""What is measured, and the limits that llmcore must keep."""

from typing import NamedTuple

from .job import Job, Wire

CLIENTS: dict[Wire, tuple[str, ...]] = {
    "chat": ("llmcore", "openai", "pydantic-ai", "litellm", "httpx"),
    "responses": ("llmcore", "openai"),
    "messages": ("llmcore", "anthropic"),
}


class Comparison(NamedTuple):
    """llmcore's CPU may be `limit` times that of the second client. The cost is shown for one of `per` units."""

    name: str
    title: str
    job: Job
    limit: float
    per: int = 1
    wire: Wire = "chat"
    clients: tuple[str, ...] = CLIENTS["chat"]


class Growth(NamedTuple):
    """A job, and the field of it that grows tenfold."""

    name: str
    title: str
    job: Job
    field: str

    def larger(self) -> Job:
        return self.job._replace(**{self.field: 10 * getattr(self.job, self.field)})


_PACED = Job(streams=1000, deltas=20, gap=0.05)

CHAT = (
    Comparison("cold", "Process start to first answer", Job("cold"), 0.6),
    Comparison("delta", "Per delta, 5,000 sent at once", Job(repeats=5, deltas=5000), 0.7, per=5000),
    Comparison("short", "Short call on a warm connection", Job(repeats=200), 0.8),
    Comparison("history", "Call with 201 messages of 450 characters", Job(repeats=40, messages=201), 0.5),
    Comparison("streams", "Per stream, 1,000 at once, 20 deltas 50 ms apart", _PACED, 0.8, per=1000),
)
RESPONSES = tuple(row._replace(wire="responses", clients=CLIENTS["responses"], limit=1) for row in CHAT)
MESSAGES = tuple(row._replace(wire="messages", clients=CLIENTS["messages"], limit=1) for row in CHAT)
RUN = (Comparison("run", "20 turns, 19 tool calls", Job(repeats=5, turns=20), 1, clients=("llmcore", "pydantic-ai")),)
COMPARISONS = {"Chat": CHAT, "Responses": RESPONSES, "Messages": MESSAGES, "A tool run": RUN}

GROWTH_LIMIT = 12
GROWTH = (
    Growth("more-deltas", "5,000 to 50,000 deltas", Job(repeats=3, deltas=5000), "deltas"),
    Growth("more-messages", "201 to 2,010 messages", Job(repeats=15, messages=201), "messages"),
    Growth("more-streams", "100 to 1,000 streams", _PACED._replace(streams=100), "streams"),
    Growth("larger-frame", "1 to 10 MB in one frame", Job(repeats=5, deltas=2, size=10**6), "size"),
    Growth(
        "larger-argument",
        "0.1 to 1 MB of arguments in 10-byte pieces",
        Job(deltas=10_000, size=10, arguments=True),
        "deltas",
    ),
)

OPEN_STREAM_LIMIT_KB = 150
OPEN_STREAMS = Job("memory", streams=500, deltas=20, gap=0.05, together=True)

# Joining the pieces of a text needs the pieces and the whole at once: two bytes for each byte of the result.
BYTES_PER_RESULT_BYTE_LIMIT = 2.1
LONG_STREAM = Growth("memory", "10,000 to 100,000 deltas", Job("memory", deltas=10_000), "deltas")
