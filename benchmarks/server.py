"""A loopback server that sends one event per HTTP chunk. It prints its port; a URL's first segment is its `Job`."""

import asyncio
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .job import Job
from .wire import FRAMES, Answer

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_END = b"0\r\n\r\n"


@lru_cache(maxsize=64)
def _chunks(job: Job, endpoint: str, model: str, proof: int, step: int | None) -> list[bytes]:
    if step is None:
        answer = Answer(model, job.pieces(proof), "save" if job.arguments else None, "call_0")
    else:
        answer = Answer(model, ['{"a":', str(step), ',"b":', "1}"], "add", f"call_{step}")
    return [b"%x\r\n%s\r\n" % (len(frame), frame.encode()) for frame in FRAMES[endpoint](answer)]


def _answer(job: Job, endpoint: str, body: dict[str, Any]) -> list[bytes]:
    history = body.get("messages") or body["input"]
    results = [int(message["content"]) for message in history if message["role"] == "tool"]
    step = len(results) if len(results) + 1 < job.turns else None
    return _chunks(job, endpoint, body["model"], sum(results) if job.turns else len(history), step)


@lru_cache
def _barrier(job: Job) -> asyncio.Barrier:
    return asyncio.Barrier(job.streams)


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            _, spec, *_, endpoint = head.split()[1].split("/")
            job = Job(*json.loads(bytes.fromhex(spec)))
            [length] = re.findall(r"(?i)\ncontent-length: (\d+)", head)
            chunks = _answer(job, endpoint, json.loads(await reader.readexactly(int(length))))
            if job.together:
                await _barrier(job).wait()
            if job.gap:
                writer.write(_HEAD)
                for chunk in chunks[: job.deltas + 1]:
                    writer.write(chunk)
                    await asyncio.sleep(job.gap)
                writer.writelines([*chunks[job.deltas + 1 :], _END])
            else:
                writer.writelines([_HEAD, *chunks, _END])
            await writer.drain()
    writer.close()


async def _main() -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
