"""The model that the examples use: the one that LLMCORE_MODEL names, else the local one, which needs no key."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import llmcore
import llmcore_providers
from llmcore_providers.local import DEFAULT_SOURCE, Local


@asynccontextmanager
async def default_model() -> AsyncIterator[llmcore.Model]:
    """The model, with a limit on its answers: a tiny one can ramble until its context is full."""
    name = os.environ.get("LLMCORE_MODEL") or "local"
    provider, _, source = name.partition(":")
    if provider == "local":
        async with Local.serve(source or DEFAULT_SOURCE) as server:
            yield server.model(temperature=0, max_tokens=200)
    else:
        yield llmcore_providers.model(name, temperature=0, max_tokens=4000)
