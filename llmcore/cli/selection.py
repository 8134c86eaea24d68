"""From `-m` to a model."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from difflib import get_close_matches

import llmcore_providers
from llmcore.errors import InvalidRequestError
from llmcore.provider import Model

from .arguments import UsageError

LOCAL = "local"


def named_model(name: str | None, base_url: str | None) -> Model:
    """The model with this name, else the default one. Nothing is started: see `running`."""
    origin = "LLMCORE_MODEL: " if name is None else ""
    if name is None:
        name = os.environ.get("LLMCORE_MODEL", "").strip() or LOCAL
    provider_id, _, id = name.partition(":")
    try:
        if provider_id == LOCAL:
            return _local_model(id, base_url)
        if get_close_matches(provider_id.lower(), [LOCAL], cutoff=0.7):
            raise LookupError(f"unknown provider {provider_id!r}; did you mean {LOCAL!r}?")
        if not id:
            raise LookupError(f"name a model as provider:id or local[:source], not {name!r}; `models` lists them")
        provider = llmcore_providers.provider(provider_id).configure(base_url=base_url)
        if provider.base_url is None:
            raise UsageError(f"{provider_id} has no address of its own: add --base-url")
        return provider.model(id)
    except (LookupError, InvalidRequestError) as error:
        raise UsageError(f"{origin}{error}") from None


@asynccontextmanager
async def running(model: Model) -> AsyncIterator[Model]:
    """The model, ready to be called. The local one gets a server for as long as the block lasts."""
    if model.provider.id != LOCAL:
        yield model
        return
    from llmcore_providers.local import Local

    async with Local.serve(model.id) as server:
        yield server.model()


def _local_model(source: str, base_url: str | None) -> Model:
    from llmcore_providers.local import DEFAULT_SOURCE, Local

    if base_url is not None:
        raise UsageError("the local model takes no --base-url; for a server of your own, add -m openai-compatible:ID")
    # The port is not known until a server starts.
    return Local.configure(base_url="http://127.0.0.1/v1").model(source or DEFAULT_SOURCE)
