"""A real Temporal server, real workers and a model on loopback."""

import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.wire import openai_chat

EXAMPLE = Path(__file__).parents[2] / "examples" / "durable"
PATIENCE = 60


@contextmanager
def running(*command, env, **options):
    with subprocess.Popen(command, env=env, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Temporal:
    """The `temporal` command, pointed at one server."""

    def __init__(self, home):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TEMPORAL_ADDRESS": f"127.0.0.1:{self.port}",
            "TEMPORAL_VERSION_CHECK_DISABLED": "1",
        }

    def __call__(self, *arguments):
        """What the command prints as JSON, or `None` if it fails."""
        command = ["temporal", *arguments, "--output", "json"]
        done = subprocess.run(command, env=self.env, capture_output=True, timeout=PATIENCE)
        return None if done.returncode else json.loads(done.stdout)

    def until(self, wanted, *arguments):
        """Repeat a command until `wanted` finds something in its output, and return that."""
        deadline = time.monotonic() + PATIENCE
        while not (found := (output := self(*arguments)) and wanted(output)):
            assert time.monotonic() < deadline, f"temporal {' '.join(arguments)} still gives {output}"
            time.sleep(0.2)
        return found


class Exchange(BaseHTTPRequestHandler):
    """A request to the model, which stays open until the test answers it."""

    def do_POST(self):
        self.worker = self.headers["authorization"].removeprefix("Bearer ")
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.answered = threading.Event()
        self.server.requests.put(self)
        self.answered.wait(PATIENCE)

    def begin(self, content, status=200, headers=None):
        self.send_response(status)
        for name, value in (headers or {"content-type": openai_chat.CONTENT_TYPE}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def answer(self, *blocks):
        self.begin(b"".join(openai_chat.frames(*blocks)))
        self.answered.set()

    def refuse(self, kind, message, headers=()):
        status, usual, content = openai_chat.error_response(kind, message)
        self.begin(content, status, usual | dict(headers))
        self.answered.set()

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.requests = queue.Queue()

    def next_request(self):
        return self.requests.get(timeout=PATIENCE)


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    if not shutil.which("temporal"):
        pytest.fail("`temporal` is not on PATH; install Temporal's CLI, which is temporalio-cli on conda-forge")
    cli = Temporal(tmp_path_factory.mktemp("home"))
    start = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(cli.port)]
    with running(*start, env=cli.env):
        cli.until(bool, "operator", "namespace", "describe", "--namespace", "default")
        yield cli


@pytest.fixture
def model():
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def script(temporal):
    """Starts one of the example's scripts, which is killed when the test ends."""
    with ExitStack() as stack:

        def start(name, *arguments, **env):
            command = [sys.executable, EXAMPLE / name, *arguments]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return stack.enter_context(running(*command, env=temporal.env | env, **pipes))

        yield start


@pytest.fixture
def start_worker(script, model):
    """Starts a worker whose dummy key is its name, so that the model can tell who is calling."""

    def start(name):
        url = f"http://127.0.0.1:{model.server_port}/v1"
        worker = script("worker.py", LLMCORE_MODEL="groq:test-model", LLMCORE_BASE_URL=url, GROQ_API_KEY=name)
        said = []
        for line in worker.stdout:
            if line.startswith("Working with"):
                return worker
            said.append(line)
        pytest.fail(f"the worker did not start:\n{''.join(said)}")

    return start
