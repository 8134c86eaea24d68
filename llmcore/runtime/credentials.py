"""Credentials: added last, for each attempt, and taken out of whatever comes back."""

import base64
import os
import re
from collections.abc import Sequence

import httpx

from llmcore.core.http import check_headers
from llmcore.core.pipeline import Outbound
from llmcore.errors import AuthenticationError, LLMError
from llmcore.provider import AuthRequest, Provider
from llmcore.provider.secrets import redact, secrets_in

from .environment import Environment

_KEY = re.compile("[!-~]+")
_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


async def authenticated(
    outbound: Outbound, url: httpx.URL, environment: Environment, secrets: list[str]
) -> dict[str, str]:
    """The request's headers with its credentials. Every secret that they hold is added to `secrets`."""
    provider, http = outbound.model.provider, outbound.http
    secrets += secrets_in(http.url, http.headers)
    headers = dict(http.headers)
    if url.userinfo:
        secrets.append(basic := base64.b64encode(f"{url.username}:{url.password}".encode()).decode())
        headers.setdefault("authorization", f"Basic {basic}")
    try:
        key, source = await _key(provider, environment)
        if key is None and provider.key_required:
            if _KEY_HEADERS & headers.keys():
                return headers
            where = f"set {' or '.join(provider.env)}, or " if provider.env else ""
            raise AuthenticationError(f"there is no key for {provider.id}: {where}use configure(api_key=...)")
        secrets += [key] if key else []
        request = AuthRequest(
            key=key,
            key_source=source,
            url=str(url),
            headers=headers,
            content=outbound.content,
            settings=provider.settings,
        )
        # A provider's own code is written for Trio, whoever the caller is.
        signed = await Environment().settle(provider.authenticate(request))
        secrets += signed.values()
        return headers | check_headers(signed)
    except LLMError as error:
        error.stage = error.stage or "credentials"
        raise
    except Exception as error:
        raise AuthenticationError(
            f"getting credentials for {provider.id} failed: {error!r}", stage="credentials"
        ) from error


async def _key(provider: Provider, environment: Environment) -> tuple[str | None, str | None]:
    """The key and where it came from."""
    if callable(provider.api_key):
        key, source = await environment.settle(provider.api_key()), "function"
    elif provider.api_key is not None:
        key, source = provider.api_key, "api_key"
    else:
        key, source = next(((os.environ[name], name) for name in provider.env if os.environ.get(name)), ("", ""))
    if key == "" and source != "function":
        return None, None
    if not (isinstance(key, str) and _KEY.fullmatch(key)):
        place = "the api_key function" if source == "function" else source
        raise AuthenticationError(
            f"the key from {place} is not usable: it must be text with no space, line break or non-ASCII character; "
            "check for a trailing newline"
        )
    return key, source


def scrub(error: LLMError, secrets: Sequence[str]) -> None:
    """Take the secrets out of an error and of everything that its traceback would show."""
    error.body = redact(error.body, secrets)
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        link = pending.pop()
        if link is None or id(link) in seen:
            continue
        seen.add(id(link))
        if (clean := redact(text := str(link), secrets)) != text or redact(text := repr(link), secrets) != text:
            link.args = (clean,)
        pending += [link.__cause__, link.__context__, *getattr(link, "exceptions", ())]
