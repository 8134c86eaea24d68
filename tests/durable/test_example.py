"""`examples/durable`, run as its README says."""

import base64
import json
import re
import signal
import subprocess
import sys
from datetime import datetime

import pytest

from llmcore import GenerateResult, schema
from tests.durable.conftest import EXAMPLE, PATIENCE
from tests.support.wire import Calls, Says, openai_chat

pytestmark = pytest.mark.durable


def weather_in(city):
    return Calls(f"call_{city}", "get_weather", [json.dumps({"city": city})])


def tools_run_by(worker):
    worker.kill()
    return re.findall(r"get_weather\('(\w+)'\)", worker.stdout.read())


def test_another_worker_finishes_the_run_and_repeats_no_completed_step(temporal, model, start_worker, script):
    workers = {name: start_worker(name) for name in ("key-of-worker-one", "key-of-worker-two")}
    asking = script("ask.py", "Weather in Oslo, Paris and Atlantis?", "--id", "killed")
    model.next_request().answer(weather_in("Oslo"), weather_in("Paris"))

    interrupted = model.next_request()
    interrupted.begin(b"".join(openai_chat.frames(Says(["Half an ", "answer"]))[:2]))
    victim = workers.pop(interrupted.worker)
    victim.send_signal(signal.SIGKILL)
    assert victim.wait() == -signal.SIGKILL
    ((name, survivor),) = workers.items()

    resumed = model.next_request()
    assert (resumed.worker, resumed.body) == (name, interrupted.body)
    assert [message["content"] for message in resumed.body["messages"][2:]] == ["Snow, -3 degrees", "Sunny, 23 degrees"]
    resumed.answer(weather_in("Atlantis"))
    model.next_request().answer(Says(["Snow, sun and no idea."]))

    assert asking.communicate(timeout=PATIENCE)[0] == "Snow, sun and no idea.\n"
    assert model.requests.empty()
    assert sorted(tools_run_by(victim) + tools_run_by(survivor)) == ["Atlantis", "Oslo", "Paris"]

    history = temporal("workflow", "show", "--workflow-id", "killed")["events"]
    started = [event[key] for event in history if (key := "activityTaskStartedEventAttributes") in event]
    assert [activity["attempt"] for activity in started] == [1, 1, 1, 2, 1, 1]
    (payload,) = history[-1]["workflowExecutionCompletedEventAttributes"]["result"]["payloads"]
    result = schema.loads(json.loads(base64.b64decode(payload["data"])), GenerateResult)
    assert [turn.text for turn in result.turns] == ["", "", "Snow, sun and no idea."]
    assert [(done.turn, done.result.is_error) for done in result.tool_executions] == [(1, False), (1, False), (2, True)]
    assert (result.stop_reason, result.usage.total_tokens) == ("completed", 45)


def test_temporal_retries_and_waits_as_long_as_the_provider_asks(temporal, model, start_worker, script):
    def third_attempt(description):
        return [activity for activity in description.get("pendingActivities", ()) if activity["attempt"] == 3]

    start_worker("key-of-the-worker")
    script("ask.py", "Hello", "--id", "throttled")
    model.next_request().refuse("overloaded", "Busy.")
    model.next_request().refuse("rate-limit", "Slow down.", {"retry-after": "3600"})

    (waiting,) = temporal.until(third_attempt, "workflow", "describe", "--workflow-id", "throttled")
    failed, due = (
        datetime.fromisoformat(waiting[f"{at}Time"]) for at in ("lastAttemptComplete", "nextAttemptSchedule")
    )
    assert (due - failed).total_seconds() == pytest.approx(3600, abs=5)
    assert waiting["lastFailure"]["applicationFailureInfo"]["type"] == "RateLimitError"
    assert model.requests.empty()


def test_a_refused_key_fails_the_run_at_once_and_stays_out_of_its_history(temporal, model, start_worker, script):
    start_worker("key-of-the-worker")
    asking = script("ask.py", "Hello", "--id", "refused")
    model.next_request().refuse("authentication", "Wrong key: key-of-the-worker.")

    assert "The run failed: AuthenticationError: Wrong key" in asking.communicate(timeout=PATIENCE)[0]
    assert asking.returncode == 1
    assert model.requests.empty()
    history = json.dumps(temporal("workflow", "show", "--workflow-id", "refused"))
    assert "RETRY_STATE_NON_RETRYABLE_FAILURE" in history
    assert "key-of-the-worker" not in history


def test_workflow_code_loads_nothing_that_does_io():
    listing = "import sys, agent; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", listing], cwd=EXAMPLE, text=True).split())
    assert "llmcore.schema" in loaded
    assert not loaded & {"trio", "httpx", "llmcore.core", "llmcore.runtime", "llmcore_providers"}
