"""What models.dev says of each model: modalities, limits and prices.

`nox -s catalog` writes the snapshot in `data/`, and `ids.py`. What it lacks or has wrong goes in a `Correction`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

_DATA = Path(__file__).with_name("data")

# A Bedrock ARN or a Google resource name, up to the id that it wraps.
_RESOURCE = re.compile(r"^arn:[^/]+:(foundation-model|inference-profile)/|^(publishers/\w+/)?models/")
# A Bedrock region prefix, or a date.
_VARIANT = re.compile(r"^(us|us-gov|eu|apac|jp|au|ca|in|global)\.|[-@]20\d\d-?\d\d-?\d\d$|@default$")


class Catalog(Mapping[str, Mapping[str, object]]):
    """Capability overrides by model id for one provider, read on first use. Empty if models.dev lacks the provider.

    An id that is listed only with another date or region gets that model's facts, and its prices too unless the
    listed spellings differ in price.
    """

    def __init__(self, provider_id: str) -> None:
        self._path = _DATA / f"{provider_id}.json"

    def __getitem__(self, id: str) -> Mapping[str, object]:
        id = _RESOURCE.sub("", id)
        facts = self._models.get(id) or self._by_stem[_VARIANT.sub("", id)]
        return {**facts, "prices": [{**tier, "catalog_version": self.version} for tier in facts.get("prices", ())]}

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    @cached_property
    def version(self) -> str:
        """Names the snapshot. It changes exactly when the data does."""
        return (_DATA / "VERSION").read_text(encoding="utf-8").strip()

    @cached_property
    def _models(self) -> dict[str, dict[str, Any]]:
        return json.loads(self._path.read_bytes()) if self._path.exists() else {}

    @cached_property
    def _by_stem(self) -> dict[str, dict[str, Any]]:
        stems: dict[str, dict[str, Any]] = {}
        for id in sorted(self._models, key=len):
            stem = stems.setdefault(_VARIANT.sub("", id), dict(self._models[id]))
            if stem.get("prices") != self._models[id].get("prices"):
                stem["prices"] = ()
        return stems
