"""Keeping credentials out of everything that a person or a log may see."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from llmcore.values import JSON

REDACTED = "[redacted]"

_SENSITIVE_NAME = re.compile(r"auth|key$|token$|secret|password|cookie|signature|credential|^sig$", re.IGNORECASE)
# A shorter secret is likely to occur inside ordinary words, so it counts only where it stands alone.
_DISTINCTIVE_LENGTH = 8
_SHORTEST_SECRET = 4


def is_sensitive(name: str) -> bool:
    """Whether a header or query parameter with this name holds a credential."""
    return _SENSITIVE_NAME.search(name) is not None


def redact_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: REDACTED if is_sensitive(name) else value for name, value in headers.items()}


def redact_url(url: str) -> str:
    if "@" not in url and "?" not in url:
        return url
    parts = urlsplit(url)
    host = re.sub(".*@", f"{quote(REDACTED)}@", parts.netloc)
    query = [(name, REDACTED if is_sensitive(name) else value) for name, value in parse_qsl(parts.query, True)]
    return parts._replace(netloc=host, query=urlencode(query)).geturl()


def secrets_in(url: str, headers: Mapping[str, str]) -> list[str]:
    """The credentials that a URL and its headers carry."""
    pairs = list(headers.items())
    if "@" in url or "?" in url:
        parts = urlsplit(url)
        pairs += [*parse_qsl(parts.query), ("password", unquote(parts.password or ""))]
    return [value for name, value in pairs if value and is_sensitive(name)]


def redact(value: JSON, secrets: Iterable[str]) -> JSON:
    """A copy of text or JSON without these secrets, whether they are spelled plainly, for a URL or for JSON."""
    # "Bearer abc" may come back without its scheme.
    bare = {secret.strip().rpartition(" ")[2] for secret in secrets}
    spellings = {form for text in bare for form in (text, quote(text, safe=""), text.replace("/", "\\/"))}
    pattern = "|".join(
        re.escape(text) if len(text) >= _DISTINCTIVE_LENGTH else rf"(?<!\w){re.escape(text)}(?!\w)"
        for text in sorted(spellings, key=len, reverse=True)
        if len(text) >= _SHORTEST_SECRET
    )
    return _replace(value, re.compile(pattern)) if pattern else value


def _replace(value: JSON, pattern: re.Pattern[str]) -> JSON:
    if isinstance(value, str):
        return pattern.sub(REDACTED, value)
    if isinstance(value, dict):
        return {_replace(key, pattern): _replace(item, pattern) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace(item, pattern) for item in value]
    return value
