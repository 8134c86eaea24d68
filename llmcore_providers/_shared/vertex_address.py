"""Vertex AI's addresses, which Gemini and Claude share."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from llmcore import InvalidRequestError
from llmcore.provider import Model, path_segment

from .variables import address_in, file_content, joined, under, variable

REGIONAL_URLS = r"/locations/(?!global/)"

_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_PROJECT = ("GOOGLE_VERTEX_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
_LOCATION = ("GOOGLE_VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION")
_API_KEY_PREFIXES = ("AIza", "AQ.")
_TOKEN_PREFIX = "ya29."
_WITHOUT_PROJECT = re.compile(r"https://[^/]+\.googleapis\.com/\w+/publishers/")


def gemini_url(model: Model) -> str:
    """The URL under which Gemini's publishers and endpoints are. An express key needs no project."""
    settings = model.provider.settings
    key = model.provider.api_key if isinstance(model.provider.api_key, str) else ""
    gateway = address_in("GOOGLE_VERTEX_BASE_URL", under("/v1beta1"))
    # An express key has a project of its own, which only `configure` overrides.
    project = "" if key.startswith(_API_KEY_PREFIXES) and not settings["project"] else _project(settings, _PROJECT)
    if not project and (gateway or (key and not key.startswith(_TOKEN_PREFIX))):
        return gateway or _root(_location(settings, ()), "v1beta1")
    return _project_url(model, gateway, "v1beta1", project, _location(settings, _LOCATION))


def is_express(key: str, url: str) -> bool:
    """Whether this is an API key and no access token: it looks like one, or goes where Google takes nothing else."""
    return key.startswith(_API_KEY_PREFIXES) or bool(_WITHOUT_PROJECT.match(url) and not key.startswith(_TOKEN_PREFIX))


def claude_url(model: Model) -> str:
    """The URL under which Claude's models are. Anthropic's own variables come before Google's."""
    settings = model.provider.settings
    project = _project(settings, ("ANTHROPIC_VERTEX_PROJECT_ID", *_PROJECT))
    location = _location(settings, ("CLOUD_ML_REGION", *_LOCATION))
    url = _project_url(model, address_in("ANTHROPIC_VERTEX_BASE_URL"), "v1", project, location)
    return joined(url, "/publishers/anthropic")


def key_file_version() -> int:
    """A number that changes when the application default credentials do."""
    return hash((variable("GOOGLE_APPLICATION_CREDENTIALS"), _key_file()))


def _key_file() -> bytes:
    """The content of the file that holds the application default credentials, if there is one."""
    folder = variable("CLOUDSDK_CONFIG") or os.path.join(variable("APPDATA") or "~/.config", "gcloud")
    from_gcloud = os.path.join(folder, "application_default_credentials.json")
    return file_content(variable("GOOGLE_APPLICATION_CREDENTIALS") or from_gcloud)


def _project_url(model: Model, gateway: str, version: str, project: str, location: str) -> str:
    if not project:
        raise InvalidRequestError(
            f"{model.provider.id} needs a project: set GOOGLE_VERTEX_PROJECT or GOOGLE_CLOUD_PROJECT, "
            "or use configure(project=...)"
        )
    return joined(gateway or _root(location, version), f"/projects/{path_segment(project)}/locations/{location}")


def _root(location: str, version: str) -> str:
    return f"https://{_HOSTS.get(location, f'{location}-aiplatform.googleapis.com')}/{version}"


def _project(settings: Mapping[str, Any], variables: tuple[str, ...]) -> str:
    if project := str(settings["project"] or variable(*variables)).strip():
        return project
    if settings["credentials"] is not None:
        return getattr(settings["credentials"], "project_id", None) or ""
    try:
        return str(json.loads(_key_file())["project_id"] or "")
    except (ValueError, LookupError, TypeError):  # A user's own login names no project.
        return ""


def _location(settings: Mapping[str, Any], variables: tuple[str, ...]) -> str:
    location = str(settings["location"] or variable(*variables)).strip().lower() or "global"
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", location):
        raise InvalidRequestError(f"location must be a name such as 'global' or 'us-central1', not {location!r}")
    return location
