"""What the modules of Chat hosts are made from."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from llmcore.provider import Correction, Provider
from llmcore_providers.catalog import Catalog
from llmcore_providers.families.facts import LEVELS, facts
from llmcore_providers.families.open_models.facts import OPEN_MODELS
from llmcore_providers.protocols.openai_chat import OPENAI_CHAT


class ChatOptions(TypedDict, total=False):
    """The fields of OpenAI's that most hosts take, and that no portable option covers."""

    logit_bias: dict[str, float]
    parallel_tool_calls: bool
    user: str


class SamplingOptions(ChatOptions, total=False):
    """Those, and the sampling settings that servers of open models add."""

    min_p: float
    repetition_penalty: float


class LevelledCatalog(Catalog):
    """The catalog of a host that takes an effort for every model that reasons, whatever its family."""

    def __getitem__(self, id: str) -> Mapping[str, object]:
        listed = super().__getitem__(id)
        return {"reasoning_efforts": LEVELS, **listed} if listed.get("reasoning") else listed


def chat_host(id: str, *, corrections: Sequence[Correction] = (), **description: Any) -> Provider:
    """`Provider.define` for a host of open models. Its corrections go on top of what is true of those anywhere.

    By default it speaks only Chat, and has the catalog that is listed under its id.
    """
    usual = {"protocols": [OPENAI_CHAT], "catalog": Catalog(id)}
    return Provider.define(id, corrections=[*OPEN_MODELS, *corrections], **usual | description)


LOCAL_SERVER: tuple[Correction, ...] = (
    # A schema becomes a grammar for the whole reply, which works for any model but leaves no way to call a tool.
    Correction("", {"structured_output": True, "structured_output_with_tools": False}),
    # The chat template is the model's own, and many reject a system message anywhere but first.
    facts("", system_messages=False),
)
