"""Vertex AI's URLs and credentials, which Gemini and Claude share."""

import os
import re
import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from llmcore import AuthenticationError, InvalidRequestError, TransportError
from llmcore.provider import AuthRequest, Model, bearer, path_segment

SETTINGS: Mapping[str, Any] = {"project": None, "location": None, "credentials": None}

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}

# Credentials keep their own token. The default ones are kept here, by key file, because finding them is slow.
_defaults: dict[str | None, Any] = {}
_searching = threading.Lock()
_refreshing: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()


def vertex_base_url(model: Model, version: str, publisher: str) -> str:
    """The URL under which a publisher's models are, in the configured project and location."""
    settings = model.provider.settings
    project = _setting(settings, "project") or getattr(settings["credentials"], "project_id", None)
    if not project:
        raise InvalidRequestError(
            f"{model.provider.id} needs a project: set GOOGLE_VERTEX_PROJECT or GOOGLE_CLOUD_PROJECT, "
            "or use configure(project=...)",
            stage="prepare",
        )
    location = _setting(settings, "location").lower() or "global"
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", location):
        raise InvalidRequestError(
            f"location must be a name such as 'global' or 'us-central1', not {location!r}", stage="prepare"
        )
    host = _HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
    return f"https://{host}/{version}/projects/{path_segment(project)}/locations/{location}/publishers/{publisher}"


def _setting(settings: Mapping[str, Any], name: str) -> str:
    variables = (os.environ.get(f"GOOGLE_{product}_{name.upper()}") for product in ("VERTEX", "CLOUD"))
    return str(settings[name] or next(filter(None, variables), "")).strip()


async def authenticate(request: AuthRequest) -> Mapping[str, str]:
    """Use `api_key` as a ready access token, or else the `credentials` setting, or else Google's default ones."""
    if request.key or "authorization" in request.headers:
        return bearer(request)
    given = request.settings["credentials"]
    if given is not None and not hasattr(given, "refresh"):
        raise AuthenticationError(
            "credentials must be a google.auth credentials object; for a key file, set GOOGLE_APPLICATION_CREDENTIALS"
        )
    credentials = given or _defaults.get(_key_file())
    if not (credentials and credentials.valid):
        import trio

        credentials = await trio.to_thread.run_sync(_refreshed, given, abandon_on_cancel=True)
    headers: dict[str, str] = {}
    credentials.apply(headers)
    return headers


def _key_file() -> str | None:
    return os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")


def _refreshed(given: Any) -> Any:
    """Credentials that hold a valid token. This blocks; of several callers at once, only the first asks for one."""
    try:
        from google.auth import exceptions
        from google.auth.transport.requests import Request
    except ImportError:
        raise AuthenticationError(
            "Vertex AI's credentials need google-auth: pip install 'llmcore-trio[vertex]', "
            "or pass an access token as api_key"
        ) from None
    try:
        credentials = given or _default_credentials()
        with _refreshing.setdefault(credentials, threading.Lock()):
            if not credentials.valid:
                credentials.refresh(Request())
    except exceptions.GoogleAuthError as error:
        # Only the first argument is a message: the second is the token endpoint's whole answer.
        problem = error.args[0] if error.args else type(error).__name__
        if error.retryable or isinstance(error, exceptions.TransportError):
            raise TransportError(f"could not get a token for Vertex AI: {problem}") from None
        raise AuthenticationError(
            f"could not get a token for Vertex AI: {problem}; set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud auth "
            "application-default login`, or use configure(credentials=...) with the cloud-platform scope"
        ) from None
    return credentials


def _default_credentials() -> Any:
    import google.auth

    with _searching:
        if (key_file := _key_file()) not in _defaults:
            _defaults[key_file], _ = google.auth.default(scopes=_SCOPES)
        return _defaults[key_file]
