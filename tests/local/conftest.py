import threading

import pytest

from tests.local.checkpoints import Hub, tiny_checkpoint


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty model cache."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets" / "llmcore"


@pytest.fixture
def hub(cache, monkeypatch):
    """A stand-in for Hugging Face that has the repository `test/tiny`."""
    with Hub() as hub:
        hub.repositories["test/tiny"] = tiny_checkpoint()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.flowing.set()
        hub.shutdown()
