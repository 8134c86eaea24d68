"""Turn a Llama-architecture checkpoint in safetensors into one GGUF file with 8-bit weights."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Importing it teaches NumPy bfloat16.
import numpy as np
from huggingface_hub.utils.tqdm import tqdm
from numpy.typing import NDArray
from safetensors import safe_open

from llmcore.errors import InvalidRequestError

_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK = gguf.GGML_QUANT_SIZES[_Q8][0]

_LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp names each way of splitting text before BPE. The key is the steps in tokenizer.json.
_PRE_TOKENIZERS = {
    ("Digits", "ByteLevel"): "smollm",
    (_LLAMA3_SPLIT, "ByteLevel"): "llama-bpe",
    ("ByteLevel",): "gpt-2",
}
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def read_config(folder: Path) -> dict[str, Any]:
    """The checkpoint's `config.json`, if it describes a model that `convert` can do."""
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    if (architecture := config.get("model_type")) != "llama":
        raise _needs_gguf(f"its architecture is {architecture!r}, not 'llama'")
    if "quantization_config" in config:
        raise _needs_gguf("its weights are already quantized")
    if (scaling := _rope(config)["rope_type"]) not in ("default", "llama3"):
        raise _needs_gguf(f"it uses {scaling!r} RoPE scaling")
    return config


def convert(folder: Path, target: Path) -> None:
    """Write the checkpoint in `folder` to `target`, holding one tensor in memory at a time."""
    config = read_config(folder)
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _add_dimensions(writer, config)
    _add_tokenizer(writer, folder, config["vocab_size"])
    for name, tensor in _tensors(folder, config):
        if tensor.ndim == 2 and tensor.shape[1] % _Q8_BLOCK == 0:
            writer.add_tensor(name, gguf.quantize(tensor, _Q8), raw_dtype=_Q8)
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _needs_gguf(reason: str) -> InvalidRequestError:
    return InvalidRequestError(f"{reason}, so it cannot be converted. Use a GGUF build of the model")


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """The rotary embedding's settings, which releases of transformers keep under different keys."""
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_type": given.get("type", "default"), "rope_theta": config.get("rope_theta", 10_000), **given}


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    is_sentencepiece = bool(tokenizer["model"].get("byte_fallback"))
    tokens = {
        index: (text, gguf.TokenType.BYTE if _BYTE_TOKEN.fullmatch(text) else gguf.TokenType.NORMAL)
        for text, index in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    rows = [tokens.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(size)]
    writer.add_token_list([text for text, _ in rows])
    writer.add_token_types([kind for _, kind in rows])
    gguf.SpecialVocab(folder, load_merges=not is_sentencepiece, n_vocab=size).add_to_gguf(writer, quiet=True)

    if is_sentencepiece:
        # It has scores in place of merges: the earlier a merge makes a token, the higher that token scores.
        made = ["".join(merge).replace(" ", "") for merge in tokenizer["model"]["merges"]]
        ranks = {text: rank for rank, text in reversed(list(enumerate(made)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(text, len(made))) for text, _ in rows])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_pre_tokenizer_name(tokenizer["pre_tokenizer"] or {}))


def _pre_tokenizer_name(splitter: dict[str, Any]) -> str:
    steps = splitter.get("pretokenizers", [splitter])
    if name := _PRE_TOKENIZERS.get(tuple(step.get("pattern", {}).get("Regex", step.get("type")) for step in steps)):
        return name
    raise _needs_gguf("its tokenizer is not like those of SmolLM, GPT-2, Llama 2 or Llama 3")


def _tensors(folder: Path, config: dict[str, Any]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Each tensor under llama.cpp's name for it, and in its layout."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    shards: list[Any] = [safe_open(path, framework="numpy") for path in sorted(folder.glob("model*.safetensors"))]
    # The rotary frequencies that older checkpoints store follow from the config.
    stored = [(shard, key) for shard in shards for key in shard.keys() if "rotary_emb" not in key]  # noqa: SIM118
    for shard, key in tqdm(stored, desc="Converting", unit=" tensors", mininterval=0.5):  # type: ignore[no-untyped-call]
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise _needs_gguf(f"it has a tensor {key!r} that Llama does not")
        tensor = shard.get_tensor(key).astype(np.float32)
        yield name, _interleave_heads(tensor, _head_size(config)) if ".q_proj." in key or ".k_proj." in key else tensor
    if (rope := _rope(config))["rope_type"] == "llama3":
        yield "rope_freqs.weight", _llama3_slowdowns(rope, _head_size(config))


def _interleave_heads(tensor: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + head_size/2. llama.cpp rotates neighbours."""
    return tensor.reshape(-1, 2, head_size // 2, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)


def _llama3_slowdowns(rope: dict[str, Any], head_size: int) -> NDArray[np.float32]:
    """What to divide each rotary frequency by: `factor` for slow ones, 1 for fast ones, and a blend between."""
    frequencies = float(rope["rope_theta"]) ** -(np.arange(0, head_size, 2) / head_size)
    revolutions = rope["original_max_position_embeddings"] * frequencies / math.tau
    speeds = np.interp(revolutions, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    return np.asarray(1 / speeds, dtype=np.float32)
