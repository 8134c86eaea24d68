"""The floor: httpx and `json` with no checks, no events and no result."""

import json

import httpx
import trio

from benchmarks.job import KEY, MODELS, Job, Wire

from . import Ask, Take

LOOP = trio


def connect(url: str, wire: Wire, job: Job) -> Ask:
    body = {"model": MODELS[wire], "messages": job.history(), "stream": True}
    headers = {"authorization": f"Bearer {KEY}"}
    tls = httpx.create_ssl_context()
    # A client for each stream, since one pool for all of them is quadratic and would be no floor.
    idle: list[httpx.AsyncClient] = []

    async def ask(take: Take) -> None:
        client = idle.pop() if idle else httpx.AsyncClient(verify=tls, headers=headers, timeout=None, trust_env=False)
        async with client.stream("POST", f"{url}/v1/chat/completions", json=body) as response:
            async for line in response.aiter_lines():
                if line.startswith("data: {"):
                    for choice in json.loads(line[6:])["choices"]:
                        take(choice["delta"].get("content", ""))
        idle.append(client)

    return ask
