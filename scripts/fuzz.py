"""Coverage-guided fuzzing of what reads other people's bytes. Needs atheris.

usage: python scripts/fuzz.py [--seconds 30] [TARGET ...]

A failing input is saved in the current folder as crash-*, and the exit status is not zero.
"""

import argparse
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent))

with atheris.instrument_imports(include=["llmcore"]):
    import llmcore
    from llmcore import schema
    from llmcore.provider import EventStreamFramer, Frame, Framer, SSEFramer

from tests.support.wire import bedrock_converse

GOLDEN = Path(__file__).parent.parent / "golden"
STORED_TYPES = (
    llmcore.Request,
    llmcore.Message,
    llmcore.TurnResult,
    llmcore.GenerateResult,
    llmcore.RunEvent,
    llmcore.TurnEvent,
    llmcore.Part,
    llmcore.Progress,
    llmcore.LLMError,
)


def frames_of(framer: Framer, body: bytes, size: int) -> list[Frame | None]:
    """The frames in a body that comes `size` bytes at a time, then `None` if it is refused."""
    frames: list[Frame | None] = []
    try:
        for start in range(0, len(body), size):
            frames.extend(framer.feed(body[start : start + size]))
        frames.extend(framer.close())
    except llmcore.InvalidProviderOutputError:
        frames.append(None)
    return frames


def check_any_split(framing: Callable[[], Framer], body: bytes) -> None:
    whole = frames_of(framing(), body, len(body) + 1)
    for size in (1, 2, 7):
        assert frames_of(framing(), body, size) == whole


def sse(data: bytes) -> None:
    check_any_split(SSEFramer, data)


def event_stream(data: bytes) -> None:
    check_any_split(EventStreamFramer, data)
    # A fuzzer cannot guess checksums, so the input is also given right ones, as the lengths and as the headers.
    check_any_split(EventStreamFramer, bedrock_converse.prelude(*struct.unpack_from(">BB", data + b"\0\0")) + data)
    check_any_split(EventStreamFramer, bedrock_converse.message(data, b""))


def loads(data: bytes) -> None:
    """Text is refused with the documented error, or gives a value that can be stored again unchanged."""
    for kind in STORED_TYPES:
        try:
            value = schema.loads(data, kind)
        except llmcore.InvalidRequestError:
            continue
        stored = schema.dumps(value)
        assert schema.dumps(schema.loads(stored, kind)) == stored


HEADERS = {":message-type": "error", ":error-code": "a", ":error-message": "b", ":event-type": "c"}
# Each target with its longest input and its first inputs. A framer is fed byte by byte, so its inputs are short.
TARGETS: dict[str, tuple[Callable[[bytes], None], int, list[bytes]]] = {
    "sse": (sse, 64, [b"event: a\ndata: \xc3\xa5\n\n", b"\xef\xbb\xbf: a\r\ndata\rdata:b\r\n\r\n"]),
    "event-stream": (event_stream, 128, [bedrock_converse.UNKNOWN_FRAME, bedrock_converse.string_headers(HEADERS)]),
    "loads": (loads, 4096, [path.read_bytes() for path in GOLDEN.glob("stored/**/*.json")]),
}


def fuzz(name: str, seconds: int, corpus: Path) -> None:
    target, longest, seeds = TARGETS[name]
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    limits = [
        f"-max_total_time={seconds}",
        "-timeout=10",
        f"-max_len={longest}",
        "-verbosity=0",
        "-print_final_stats=1",
    ]
    atheris.Setup([sys.argv[0], *limits, str(corpus)], target)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--corpus", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(unknown)}")
    if arguments.corpus:
        fuzz(arguments.targets[0], arguments.seconds, arguments.corpus)
    for name in arguments.targets or TARGETS:  # The fuzzer never returns, so each target gets a process.
        print(f"Fuzzing {name}", flush=True)
        with tempfile.TemporaryDirectory() as corpus:
            command = [sys.executable, __file__, name, f"--seconds={arguments.seconds}", f"--corpus={corpus}"]
            if subprocess.run(command).returncode:
                sys.exit(f"{name} failed")


if __name__ == "__main__":
    main()
