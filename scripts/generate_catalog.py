"""Write the catalog snapshot, and the model ids that editors complete, from models.dev's api.json."""

import argparse
import hashlib
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias, get_args

import httpx

from llmcore import Modality
from llmcore.provider import EFFORTS, Capabilities
from llmcore_providers import PROVIDER_IDS

Facts: TypeAlias = dict[str, Any]

SOURCE = "https://models.dev/api.json"
PACKAGE = Path(__file__).parents[1] / "llmcore_providers" / "catalog"

# Context tiers that some copies of the data place wrongly: (model id pattern, listed threshold) -> real threshold.
THRESHOLDS = {(r"gpt-5\.6", 200_000): 272_000}
# Models that a provider lists, but serves over a protocol that it does not speak here.
NOT_SERVED = {"google-vertex": r"^claude|-maas$"}
PRICE_FIELDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning")


def snapshot(api: Mapping[str, Any]) -> dict[str, dict[str, Facts]]:
    """Capability overrides by provider and model. Raises `ValueError`, naming the model, for data that is unusable."""
    providers: dict[str, dict[str, Facts]] = {}
    for provider in PROVIDER_IDS:
        for id, model in sorted(api.get(provider, {}).get("models", {}).items()):
            if provider in NOT_SERVED and re.search(NOT_SERVED[provider], id):
                continue
            try:
                facts = facts_of(id, model)
                Capabilities().override(facts)
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{provider}:{id}: {error!r}") from error
            providers.setdefault(provider, {})[id] = facts
    if not providers:
        raise ValueError("it lists no model of a built-in provider")
    return providers


def facts_of(id: str, model: Facts) -> Facts:
    """One model as capability overrides. What models.dev does not state is left to the protocol's baseline."""
    interleaved = model.get("interleaved")
    native = {
        "temperature": False if model.get("temperature") is False else None,
        "interleaved_field": interleaved.get("field") if isinstance(interleaved, dict) else None,
    }
    facts = {
        "input_modalities": [kind for kind in get_args(Modality) if kind in model["modalities"]["input"]],
        "output_modalities": [kind for kind in get_args(Modality) if kind in model["modalities"]["output"]],
        "tools": model["tool_call"],
        "structured_output": model.get("structured_output"),
        "reasoning": model["reasoning"],
        "reasoning_efforts": efforts_of(model.get("reasoning_options") or []) or None,
        "context_tokens": model["limit"].get("context") or None,
        "max_output_tokens": model["limit"].get("output") or None,
        "prices": prices_of(id, model["cost"]) if model.get("cost") else None,
        "native": _stated(native) or None,
    }
    return _stated(facts)


def efforts_of(options: list[Facts]) -> list[str]:
    """The efforts that a model's reasoning controls can express."""
    kinds = {option["type"] for option in options}
    efforts = {value for option in options if option["type"] == "effort" for value in option["values"]} & {*EFFORTS}
    if not efforts and "budget_tokens" in kinds:
        efforts = {"low", "medium", "high"}
    if "toggle" in kinds:
        efforts = {"none", *(efforts or {"high"})}
    return [effort for effort in EFFORTS if effort in efforts]


def prices_of(id: str, cost: Facts) -> list[Facts]:
    """One price list per context tier."""
    tiers = {tier["tier"]["size"]: tier for tier in cost.get("tiers", ()) if tier["tier"]["type"] == "context"}
    if not tiers and "context_over_200k" in cost:
        tiers = {200_000: cost["context_over_200k"]}
    higher = [{**_amounts(id, tier), "above_tokens": _threshold(id, size)} for size, tier in sorted(tiers.items())]
    return [_amounts(id, cost), *higher]


def _amounts(id: str, cost: Facts) -> Facts:
    if "claude" in id and cost.get("cache_write"):  # models.dev has only the price of Claude's five-minute cache.
        cost = {"cache_write_1h": 2 * cost["input"], **cost}
    # Twelve digits undo upstream float arithmetic, such as 0.19999999999999998. Strings keep the result exact.
    return {name: f"{Decimal(f'{cost[name]:.12g}'):f}" for name in PRICE_FIELDS if cost.get(name) is not None}


def _threshold(id: str, size: int) -> int:
    fixes = (real for (pattern, listed), real in THRESHOLDS.items() if size == listed and re.search(pattern, id))
    return next(fixes, size)


def _stated(facts: Facts) -> Facts:
    return {name: value for name, value in facts.items() if value is not None}


def write(providers: dict[str, dict[str, Facts]], package: Path) -> str:
    """Replace the generated files in `package`, and return the version: a digest of the data."""
    version = "models.dev-" + hashlib.sha256(json.dumps(providers).encode()).hexdigest()[:12]
    files = {f"data/{provider}.json": _one_model_a_line(models) for provider, models in providers.items()}
    files |= {"data/VERSION": version + "\n", "ids.py": _ids_module(providers)}
    (package / "data").mkdir(parents=True, exist_ok=True)
    for old in package.glob("data/*.json"):
        old.unlink()
    for name, text in files.items():
        (package / name).write_bytes(text.encode())
    return version


def _one_model_a_line(models: dict[str, Facts]) -> str:
    lines = (f"{json.dumps(id)}:{json.dumps(facts, separators=(',', ':'))}" for id, facts in models.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _ids_module(providers: dict[str, dict[str, Facts]]) -> str:
    text = '"""The known model ids, for editors to complete. Generated by `nox -s catalog`: do not edit."""\n\n'
    text += "from typing import Literal, TypeAlias\n"
    for provider, models in providers.items():
        name = "".join(word.capitalize() for word in re.split(r"[-.]", provider))
        ids = "".join(f"    {json.dumps(id)},\n" for id in models)
        text += f"\n{name}Id: TypeAlias = Literal[\n{ids}]\n"
    return text


def _read(source: str) -> bytes:
    if source.startswith(("http://", "https://")):
        return httpx.get(source, follow_redirects=True, timeout=60).raise_for_status().content
    return Path(source).read_bytes()


def main() -> None:
    """Run the command. Nothing is written unless the whole input is usable."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default=SOURCE, metavar="URL_OR_PATH", help=f"default: {SOURCE}")
    parser.add_argument("--into", type=Path, default=PACKAGE, help="default: the catalog package")
    arguments = parser.parse_args()
    try:
        providers = snapshot(json.loads(_read(arguments.source)))
    except (OSError, ValueError, AttributeError, httpx.HTTPError) as error:
        raise SystemExit(f"cannot make a catalog from {arguments.source}: {error}") from None
    version = write(providers, arguments.into)
    print(f"{version}: {sum(map(len, providers.values()))} models of {len(providers)} providers")


if __name__ == "__main__":
    main()
