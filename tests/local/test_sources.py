"""Getting a model, with a tiny checkpoint on a hub of the tests' own."""

import json
from pathlib import Path

import httpx
import pytest
import trio

import llmcore
from llmcore.errors import InvalidRequestError, LLMError, TransportError
from llmcore_providers.local import Local
from tests.local.checkpoints import tiny_checkpoint

pytestmark = pytest.mark.local


async def ask(source):
    async with Local.serve(source) as server:
        result = await llmcore.generate(server.model(), "Hi", max_tokens=1, temperature=0)
    assert result.usage.output_tokens == 1


async def post(server, path, body):
    """Call one of llama.cpp's own endpoints."""
    async with httpx.AsyncClient(trust_env=False, timeout=60, headers={"x-api-key": server.api_key}) as client:
        return (await client.post(server.base_url.replace("/v1", path), json=body)).json()


def models_in(cache):
    """Everything in the cache but its locks."""
    return sorted(path.relative_to(cache).as_posix() for path in cache.rglob("*") if path.suffix != ".lock")


def save(files, folder):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


async def test_a_repository_is_converted_once_and_then_needs_no_hub(hub, cache, capfd):
    await ask("test/tiny")
    assert "Converting" in capfd.readouterr().err
    assert models_in(cache) == ["test--tiny", "test--tiny/model.gguf"]

    hub.repositories.clear()
    await ask("test/tiny")
    assert capfd.readouterr() == ("", "")


async def test_two_first_starts_at_once_download_once(hub):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, "test/tiny")
        nursery.start_soon(ask, "test/tiny")
    assert hub.downloads.count("model.safetensors") == 1


async def test_a_cancelled_first_start_leaves_no_file(hub, cache):
    hub.flowing.clear()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, "test/tiny")
        assert await trio.to_thread.run_sync(hub.stalled.wait, 60)
        assert models_in(cache)
        nursery.cancel_scope.cancel()
    assert models_in(cache) == []

    hub.flowing.set()
    await ask("test/tiny")


async def test_a_conversion_interrupted_between_tensors_leaves_no_file(cache, tmp_path, capfd):
    folder = save(tiny_checkpoint(layers=500), tmp_path / "deep")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, folder)
        while "Converting" not in capfd.readouterr().err:  # noqa: ASYNC110  Only the child's output tells.
            await trio.sleep(0.005)
        nursery.cancel_scope.cancel()
    assert models_in(cache) == []


async def test_a_deleted_model_is_made_again(hub, cache):
    await ask("test/tiny")
    (cache / "test--tiny/model.gguf").unlink()
    await ask("test/tiny")


async def test_a_gguf_is_served_from_a_file_or_a_repository(hub, cache, tmp_path):
    await ask("test/tiny")
    file = (cache / "test--tiny/model.gguf").rename(tmp_path / "my modèle.gguf")
    await ask(file)

    others = dict.fromkeys(["a-f16.gguf", "mmproj-Q4_K_M.gguf", "b-Q8_0.gguf"], b"not wanted")
    hub.repositories["test/built"] = {**others, "tiny-Q4_K_M.gguf": file.read_bytes()}
    hub.downloads.clear()
    await ask("test/built")
    assert hub.downloads == ["tiny-Q4_K_M.gguf"]


async def test_a_folder_is_converted_again_when_it_changes(cache, tmp_path):
    await ask(save(tiny_checkpoint(), tmp_path / "mine"))
    scaling = {
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 256,
    }
    await ask(save(tiny_checkpoint(rope_scaling=scaling), tmp_path / "mine"))
    assert len(list(cache.rglob("*.gguf"))) == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("models/missing.gguf", "no such file"),
        (Path("/no/such/folder"), "no such file"),
        (__file__, "not a GGUF file"),
        ("test/unknown", "no such file or Hugging Face repository"),
        ("test/empty", "model.safetensors"),
        ("test/bert", "its architecture is 'bert'"),
    ],
)
async def test_a_bad_source_is_one_clear_error(hub, cache, source, cause, capfd):
    hub.repositories |= {"test/empty": {"README.md": b"."}, "test/bert": tiny_checkpoint(model_type="bert")}
    with pytest.raises(InvalidRequestError, match=cause) as caught:
        await ask(source)
    assert str(source) in str(caught.value)
    assert "model.safetensors" not in hub.downloads
    assert models_in(cache) == []
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.safetensors", b"cut short", "incomplete or malformed"),
        ("config.json", b'{"model_type": "llama"}', "num_hidden_layers"),
        ("tokenizer.json", b'{"pre_tokenizer": null, "added_tokens": [], "model": {"vocab": {"a": 0}}}', "tokenizer"),
    ],
)
async def test_a_checkpoint_that_cannot_be_converted_says_why(cache, tmp_path, name, content, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        await ask(save(tiny_checkpoint() | {name: content}, tmp_path / "mine"))
    assert models_in(cache) == []


async def test_a_sentencepiece_tokenizer_merges_in_the_checkpoints_order(cache, tmp_path):
    pieces = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "</s>", "ab", "bc"]
    model = {"byte_fallback": True, "vocab": {text: index for index, text in enumerate(pieces)}}
    tokenizer = {"added_tokens": [], "model": {**model, "merges": [["b", "c"], ["a", "b"]]}}
    folder = save(tiny_checkpoint() | {"tokenizer.json": json.dumps(tokenizer).encode()}, tmp_path / "mine")
    async with Local.serve(folder) as server:
        tokens = (await post(server, "/tokenize", {"content": "abc"}))["tokens"]
    assert [pieces[token] for token in tokens] == ["▁", "<0x61>", "bc"]


async def test_an_unreachable_hub_is_a_transport_error(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(TransportError, match="downloading it from Hugging Face failed"):
        await ask("test/tiny")


async def test_a_model_that_does_not_load_gives_the_cause_from_the_log(hub, cache):
    await ask("test/tiny")
    file = cache / "test--tiny/model.gguf"
    file.write_bytes(file.read_bytes()[:-1000])
    with pytest.raises(LLMError, match="corrupted or incomplete"):
        await ask(file)


@pytest.mark.parametrize(
    ("knows_tools", "taught"), [("", True), ("{% if tools %}{{ tools | tojson }}{% endif %}", False)]
)
async def test_only_a_template_that_ignores_tools_is_taught_them(cache, tmp_path, knows_tools, taught):
    template = knows_tools + "{% for message in messages %}[{{ message.role }}] {{ message.content }}{% endfor %}"
    folder = save(tiny_checkpoint(chat_template=template), tmp_path / "mine")
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    tools = [{"type": "function", "function": {"name": "get_time", "parameters": {"type": "object"}}}]
    async with Local.serve(folder) as server:
        plain = (await post(server, "/apply-template", body))["prompt"]
        with_tools = (await post(server, "/apply-template", {**body, "tools": tools}))["prompt"]
    assert plain == "[user] Hi"
    assert "get_time" in with_tools
    assert ("[assistant] <tool_call>" in with_tools) == taught
