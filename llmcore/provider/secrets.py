"""Keeping credentials out of everything that a person or a log may see."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import parse_qsl, quote, unquote, urlencode

from llmcore.values import JSON
from llmcore.values.masking import is_sensitive
from llmcore.values.strict_json import map_strings

REDACTED = "[redacted]"

# A shorter secret is likely to occur inside ordinary words, so it counts only where it stands alone.
_DISTINCTIVE_LENGTH = 8
_SHORTEST_SECRET = 4
# A secret may come back cut off or wrapped, so this much of it is enough to give the rest of the word away.
_PIECE_LENGTH = 12
# Not `urlsplit`, which refuses some of the malformed URLs that an error has to show.
_USERINFO = re.compile(r"^(\w+://)?([^/?]*)@")


def redact_headers(headers: Mapping[str, str], key: object = None) -> dict[str, str]:
    """The headers without their credentials, or any that repeats the provider's `key`."""
    return {name: REDACTED if value == key or is_sensitive(name, value) else value for name, value in headers.items()}


def redact_url(url: str) -> str:
    address, mark, query = _USERINFO.sub(rf"\1{quote(REDACTED)}@", url).partition("?")
    pairs = [(name, REDACTED if is_sensitive(name, value) else value) for name, value in parse_qsl(query, True)]
    return address + mark + urlencode(pairs)


def basic_credentials(url: str) -> str | None:
    """The user and password in a URL, as HTTP's Basic scheme spells them."""
    if userinfo := _USERINFO.match(url):
        user, _, password = userinfo[2].partition(":")
        return base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
    return None


def secrets_in(url: str, headers: Mapping[str, str]) -> list[str]:
    """The credentials that a URL and its headers carry."""
    pairs = [*headers.items(), *(parse_qsl(url.partition("?")[2]) if "?" in url else ())]
    secrets = [value for name, value in pairs if is_sensitive(name, value)]
    if userinfo := _USERINFO.match(url):
        secrets += [unquote(userinfo[2].rpartition(":")[2]), basic_credentials(url) or ""]
    return secrets


def redact(value: JSON, secrets: Iterable[str]) -> JSON:
    """Text or JSON without these secrets: whole or cut off, and spelled plainly, for a URL or for JSON."""
    text = "\n".join(_strings(value))
    # A plain search is many times faster than a pattern with alternatives, and mostly finds nothing.
    found = {sign: pattern for secret in secrets for sign, pattern in _signs(secret) if sign in text}
    if not found:
        return value
    pattern = re.compile("|".join(found[sign] for sign in sorted(found, key=len, reverse=True)))
    return map_strings(value, lambda text: pattern.sub(REDACTED, text))


@lru_cache(maxsize=16)
def _signs(secret: str) -> tuple[tuple[str, str], ...]:
    """Each text that shows the secret to be present, with the pattern of what to take out for it."""
    bare = secret.strip().rpartition(" ")[2]  # "Bearer abc" may come back without its scheme.
    pieces = (bare[start : start + _PIECE_LENGTH] for start in range(0, len(bare) - _PIECE_LENGTH + 1, _PIECE_LENGTH))
    signs = {piece: re.escape(piece) + r"[\w+/=%-]*" for piece in pieces}
    for text in (secret.strip(), bare):
        escaped = json.dumps(text)[1:-1]
        for form in (text, quote(text, safe="", errors="replace"), escaped, escaped.replace("/", "\\/")):
            if len(form) >= _SHORTEST_SECRET:
                signs[form] = (
                    re.escape(form) if len(form) >= _DISTINCTIVE_LENGTH else rf"(?<!\w){re.escape(form)}(?!\w)"
                )
    return tuple(signs.items())


def _strings(value: JSON) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), str):
            yield item
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
