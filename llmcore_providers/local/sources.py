"""Find the GGUF file for a source, downloading and converting it the first time."""

import hashlib
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import huggingface_hub
from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from safetensors import SafetensorError

from llmcore.errors import AuthenticationError, InvalidRequestError, TransportError

_CACHE = Path(HF_ASSETS_CACHE, "llmcore")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.gguf)", re.ASCII)
_CHECKPOINT_FILE = re.compile(r"model[\w-]*\.safetensors|tokenizer(_config)?\.json|chat_template\.(jinja|json)")
_SHARD_NUMBER = re.compile(r"-\d{5}-of-\d{5}")
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q8_0")


def find_gguf(source: str) -> Path:
    """The file that llama.cpp should load for a GGUF file, a checkpoint folder or a Hugging Face repository."""
    path = Path(source).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InvalidRequestError("it is not a GGUF file")
        return path
    if path.is_dir():
        return _cached(_fingerprint(path), partial(_convert_folder, path))
    if _REPOSITORY.fullmatch(source):
        return _cached(source.replace("/", "--"), partial(_fetch, source))
    raise InvalidRequestError("there is no such file. Give a GGUF file or a Hugging Face repository (owner/name)")


def _cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The model in the cache's folder `name`, which appears whole, by a rename, or not at all."""
    entry, staging = _CACHE / name, _CACHE / f"{name}.partial"
    if not entry.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        print(f"Preparing the local model, once, in {entry}", file=sys.stderr)
        with FileLock(_CACHE / f"{name}.lock"):
            if not entry.exists():  # Another process may have made it while this one waited.
                shutil.rmtree(staging, ignore_errors=True)  # Left by a process that was killed outright.
                try:
                    staging.mkdir()
                    fill(staging)
                    staging.rename(entry)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
    if files := sorted(entry.rglob("*.gguf")):
        return files[0]
    shutil.rmtree(entry)  # Somebody deleted the model to free space, and left its folder.
    return _cached(name, fill)


def _fingerprint(folder: Path) -> str:
    """A cache name that changes when the checkpoint does."""
    files = sorted((str(file), file.stat().st_mtime_ns) for file in folder.resolve().iterdir() if file.is_file())
    return f"{folder.resolve().name}-{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}"


def _convert_folder(folder: Path, staging: Path) -> None:
    from .convert import convert  # NumPy is slow to import, and only a first start needs it.

    _require_checkpoint([file.name for file in folder.iterdir()])
    try:
        convert(folder, staging / "model.gguf")
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InvalidRequestError(f"its checkpoint is incomplete or malformed: {error!r}") from error


def _require_checkpoint(files: Sequence[str]) -> None:
    has_weights = any(re.fullmatch(r"model.*\.safetensors", file) for file in files)
    if not (has_weights and {"config.json", "tokenizer.json"} <= set(files)):
        raise InvalidRequestError(
            "it is not a GGUF model, nor has it model.safetensors, config.json and tokenizer.json"
        )


def _fetch(repository: str, staging: Path) -> None:
    with _hub_errors():
        files = [file.rfilename for file in huggingface_hub.model_info(repository, timeout=30).siblings or ()]
    if shards := _choose_gguf(files):
        _download(repository, shards, staging)
        return

    from .convert import read_config

    _require_checkpoint(files)
    checkpoint = staging / "checkpoint"
    _download(repository, ["config.json"], checkpoint)
    read_config(checkpoint)  # Refuse another architecture before fetching gigabytes of it.
    _download(repository, list(filter(_CHECKPOINT_FILE.fullmatch, files)), checkpoint)
    _convert_folder(checkpoint, staging)
    shutil.rmtree(checkpoint)


def _choose_gguf(files: Sequence[str]) -> list[str]:
    """All the shards of one quantization. An `mmproj` file is a vision adapter, not a model."""
    models = sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file.lower())
    ranked = [file for wanted in _PREFERRED_QUANTIZATIONS for file in models if wanted in file.lower()] + models
    return [file for file in models if _SHARD_NUMBER.sub("", file) == _SHARD_NUMBER.sub("", ranked[0])]


def _download(repository: str, files: Sequence[str], folder: Path) -> None:
    with _hub_errors():
        for file in files:
            huggingface_hub.hf_hub_download(repository, file, local_dir=folder)


@contextmanager
def _hub_errors() -> Iterator[None]:
    try:
        yield
    except GatedRepoError as error:
        raise AuthenticationError("it is gated. Accept its terms on Hugging Face and set HF_TOKEN") from error
    except RepositoryNotFoundError as error:
        raise InvalidRequestError(
            "there is no such file or Hugging Face repository (if private, set HF_TOKEN)"
        ) from error
    except Exception as error:
        raise TransportError(f"downloading it from Hugging Face failed: {error}") from error
