"""A tiny Llama checkpoint with random weights, and a hub on loopback that serves it."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WIDTH = 64
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_attention_heads": 2,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "vocab_size": 260,
    "eos_token_id": 257,
}


def tiny_checkpoint(*, layers=1, chat_template=None, **config):
    """The files of a checkpoint, by name."""
    import numpy as np
    from gguf.vocab import bytes_to_unicode
    from safetensors.numpy import save

    random = np.random.default_rng(0)
    square = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
    shapes = {"embed_tokens": (CONFIG["vocab_size"], WIDTH), "norm": (WIDTH,)}
    for layer in range(layers):
        shapes |= {f"layers.{layer}.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
        shapes |= {f"layers.{layer}.{name}": (WIDTH, WIDTH) for name in square}
    weights = {f"model.{name}.weight": random.normal(size=shape).astype("float16") for name, shape in shapes.items()}
    vocabulary = {text: byte for byte, text in bytes_to_unicode().items()} | {"ab": 256}
    documents = {
        "config.json": {**CONFIG, "num_hidden_layers": layers, **config},
        "tokenizer_config.json": {"chat_template": chat_template},
        "tokenizer.json": {
            "pre_tokenizer": {"type": "ByteLevel"},
            "model": {"vocab": vocabulary, "merges": ["a b"]},
            "added_tokens": [{"id": 257, "content": "<|im_end|>", "special": True}],
        },
    }
    return {name: json.dumps(data).encode() for name, data in documents.items()} | {"model.safetensors": save(weights)}


class Hub(ThreadingHTTPServer):
    """Serves `repositories`. While `flowing` is clear, weights stop halfway and `stalled` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.repositories = {}
        self.downloads = []
        self.stalled = threading.Event()
        self.flowing = threading.Event()
        self.flowing.set()

    def handle_error(self, request, client_address):
        """Tests hang up on purpose."""


class _HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        owner, name, *rest = path.removeprefix("/api/models").strip("/").split("/", 4)
        files = self.server.repositories.get(f"{owner}/{name}")
        if files is None:
            self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif not rest:
            listing = {"id": f"{owner}/{name}", "siblings": [{"rfilename": file} for file in files]}
            self.reply(200, json.dumps(listing).encode(), {})
        else:
            if self.command == "GET":
                self.server.downloads.append(rest[-1])
            data = files[rest[-1]]
            self.reply(200, data, {"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": "0" * 40})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if self.path.endswith(".safetensors") and not self.server.flowing.is_set():
                self.server.stalled.set()
                self.server.flowing.wait()
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *arguments):
        pass
