"""The child process ends with the block, however the block ends."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import trio

import llmcore
from llmcore_providers.local import Local

pytestmark = [pytest.mark.local, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

PARENT = """
import signal, trio
from llmcore_providers.local import Local

async def main():
    async with Local.serve("test/tiny"):
        print("serving", flush=True)
        await trio.sleep_forever()

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
try:
    trio.run(main)
except KeyboardInterrupt:
    print("interrupted")
"""


def children(parent="self"):
    return {pid for file in Path(f"/proc/{parent}/task").glob("*/children") for pid in file.read_text().split()}


def open_files():
    return set(os.listdir("/proc/self/fd"))


def tasks_under(task):
    below = [child for nursery in task.child_nurseries for child in nursery.child_tasks]
    return {task}.union(*map(tasks_under, below))


def start_parent():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", PARENT], text=True, start_new_session=True, **pipes)


def ends(pid):
    """Wait for a process that is not ours to reap."""
    try:
        handle = os.pidfd_open(int(pid))
    except ProcessLookupError:
        return True
    with open(handle, "rb") as process:
        return bool(select.select([process], [], [], 60)[0])


def child_of(parent):
    (pid,) = children(parent.pid)
    return pid


async def test_cancelling_mid_stream_leaves_no_task_socket_or_process():
    def held():
        return children(), open_files(), tasks_under(trio.lowlevel.current_task())

    before = held()
    with trio.CancelScope() as scope:
        async with Local.serve() as server, llmcore.stream(server.model(temperature=0), "Tell a long story.") as run:
            async for _ in run.text():
                assert all(now > then for now, then in zip(held(), before, strict=True))
                scope.cancel()
    assert scope.cancelled_caught
    assert held() == before


async def test_the_callers_exception_leaves_the_block_unchanged(hub):
    before, mine = children(), KeyError("mine")
    with pytest.raises(KeyError) as caught:
        async with Local.serve("test/tiny"):
            raise mine
    assert caught.value is mine
    assert children() == before


async def test_the_key_is_required_and_kept_out_of_sight(hub):
    before = children()
    async with Local.serve("test/tiny") as server, httpx.AsyncClient(trust_env=False, timeout=60) as client:
        (pid,) = children() - before
        exposed = [await trio.Path(f"/proc/{pid}/{name}").read_text() for name in ("cmdline", "environ")]
        response = await client.post(f"{server.base_url}/chat/completions", json={"messages": []})
    assert response.status_code == 401
    assert server.base_url.startswith("http://127.0.0.1:")
    assert server.api_key not in repr([exposed, server, server.model(), server.model().provider])


async def test_proxy_variables_do_not_divert_requests(hub, monkeypatch):
    async with Local.serve("test/tiny"):
        pass
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{hub.server_port}")  # It refuses every POST.
    async with Local.serve("test/tiny") as server:
        result = await llmcore.generate(server.model(), "Hi", max_tokens=1, temperature=0)
    assert result.usage.output_tokens == 1


def test_the_child_ends_with_a_killed_parent(hub):
    with start_parent() as parent:
        assert parent.stdout.readline() == "serving\n"
        child = child_of(parent)
        parent.kill()
        assert ends(child)


def test_a_parent_killed_during_the_first_start_leaves_no_process_or_file(hub, cache):
    hub.flowing.clear()
    with start_parent() as parent:
        assert hub.stalled.wait(60)
        child = child_of(parent)
        parent.kill()
        assert ends(child)
    assert [path.name for path in cache.iterdir() if path.suffix != ".lock"] == []


@pytest.mark.parametrize("downloading", [False, True])
def test_ctrl_c_ends_the_child_quietly(hub, downloading):
    if downloading:
        hub.flowing.clear()
    with start_parent() as parent:
        assert hub.stalled.wait(60) if downloading else parent.stdout.readline() == "serving\n"
        child = child_of(parent)
        os.killpg(parent.pid, signal.SIGINT)  # As a terminal does.
        output, errors = parent.communicate(timeout=60)
    assert output == "interrupted\n"
    assert "Traceback" not in errors
    assert not Path(f"/proc/{child}").exists()
