"""Reasoning that is bound to the prefix that it was made after."""

import pytest
import trio
from attrs import evolve

import llmcore
from llmcore import Hooks, Message, ToolDefinition
from llmcore_providers.anthropic import Anthropic
from tests.patches.histories import answering
from tests.patches.probe import ANSWER, ASK, TOOL, prepare
from tests.support.wire import Says, Thinks

TRANSPORT = answering("anthropic-messages", Thinks(["Hm."]), Says(["Hi."]))
MODEL = Anthropic.configure(api_key="dummy", transport=TRANSPORT).model("claude-opus-5-5")
FIRST = llmcore.Request(system="Be brief.", tools=[TOOL], messages=[ASK, ANSWER, ASK])


def continued(request, **options):
    turn = trio.run(lambda: llmcore.generate_turn(MODEL, request=request, **options))
    stored = llmcore.schema.loads(llmcore.schema.dumps(turn.message), Message)
    return request.extend(stored, ASK)


def thinking(request, **options):
    """For each assistant message, whether it is sent with its thinking."""
    messages = prepare(MODEL, request=request, **options).body["messages"]
    return [message["content"][0]["type"] == "thinking" for message in messages if message["role"] == "assistant"]


@pytest.mark.parametrize("change", [{}, {"cache": "none"}, {"max_tokens": 5000}, {"metadata": {"user": 7}}])
def test_reasoning_is_sent_back_while_its_prefix_stands(change):
    assert thinking(continued(continued(FIRST)), **change) == [False, True, True]


def test_the_callers_own_notes_are_no_part_of_the_prefix():
    request = continued(FIRST)
    noted = [evolve(message, id="m", metadata={"seen": True}) for message in request.messages]
    assert thinking(evolve(request, messages=noted)) == [False, True]


@pytest.mark.parametrize(
    "edit",
    [
        lambda request: evolve(request, system="Be formal."),
        lambda request: evolve(request, tools=[ToolDefinition("other", "", TOOL.input_schema)]),
        lambda request: evolve(request, messages=[Message.user("Edited."), *request.messages[1:]]),
        lambda request: evolve(request, messages=request.messages[2:]),
    ],
    ids=["system", "tools", "edited", "trimmed"],
)
def test_reasoning_is_dropped_once_its_prefix_changes(edit):
    assert not any(thinking(edit(continued(continued(FIRST)))))


def test_a_hook_that_changed_one_turn_costs_only_that_turns_reasoning():
    hooks = Hooks(request=lambda request, _: evolve(request, system="Just this once."))
    assert thinking(continued(continued(FIRST, hooks=hooks))) == [False, False, True]


def test_without_the_stamp_a_change_goes_unnoticed():
    request = continued(FIRST, flags={"stream.stamp-reasoning-prefix": False})
    assert thinking(request, system="Be formal.") == [False, True]


def test_stamping_twice_changes_nothing():
    (stamp,) = (patch for patch in MODEL.patches if patch.id == "stream.stamp-reasoning-prefix")
    assert continued(FIRST, patches=[evolve(stamp, id="again")]) == continued(FIRST)
