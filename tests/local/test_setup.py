"""What holds without the `local` extra or a model."""

import subprocess
import sys

import pytest

import llmcore
from llmcore.errors import InvalidRequestError
from llmcore_providers.local import Local

ELSEWHERE = Local.configure(base_url="http://127.0.0.1:9/v1", api_key="dummy")
TOOLS = [llmcore.ToolDefinition(name, "A tool.", {"type": "object"}) for name in ("first", "second")]


def test_importing_loads_nothing_heavy():
    heavy = "{'gguf', 'httpx', 'huggingface_hub', 'numpy', 'trio', 'xllamacpp'}"
    program = f"import sys, llmcore_providers.local; print(*{heavy} & sys.modules.keys(), end='')"
    assert subprocess.check_output([sys.executable, "-c", program]) == b""


async def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(InvalidRequestError, match=r"xllamacpp.*llmcore-trio\[local\]"):
        await Local.serve().__aenter__()


@pytest.mark.parametrize(
    "arguments", [{"source": None}, {"source": " "}, {"threads": 0}, {"threads": True}, {"context_tokens": "many"}]
)
async def test_a_bad_argument_is_refused_by_name(arguments):
    with pytest.raises(InvalidRequestError, match=f"{next(iter(arguments))} must be"):
        await Local.serve(**arguments).__aenter__()


async def test_a_tool_chosen_by_name_is_the_only_one_offered():
    prepared = await llmcore.prepare(ELSEWHERE.model("m"), "Hi", tools=TOOLS, tool_choice=llmcore.ToolChoice("second"))
    assert [tool["function"]["name"] for tool in prepared.body["tools"]] == ["second"]
    assert prepared.body["tool_choice"] == "required"


async def test_no_tool_is_offered_when_none_may_be_called():
    prepared = await llmcore.prepare(ELSEWHERE.model("m"), "Hi", tools=TOOLS, tool_choice="none")
    assert not {"tools", "tool_choice"} & prepared.body.keys()
