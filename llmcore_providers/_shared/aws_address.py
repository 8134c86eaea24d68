"""Bedrock's region and address, from the settings, variables and profile that botocore would take them from."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from llmcore import InvalidRequestError
from llmcore.provider import Model

from .variables import address_in, file_content, variable

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
# These regions need no botocore, which a user with an API key may not have.
_ORDINARY_REGION = re.compile(r"(us|us-gov|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-\d+")
_ORDINARY_DOMAINS = {"dnsSuffix": "amazonaws.com", "dualStackDnsSuffix": "api.aws"}


def base_url(model: Model) -> str:
    """The endpoint that is configured for Bedrock or for all of AWS, or else the region's own."""
    settings = model.provider.settings
    profile = _profile(settings)

    def is_on(name: str) -> bool:
        return (variable(f"AWS_{name.upper()}") or str(profile.get(name))).lower() == "true"

    if not is_on("ignore_configured_endpoint_urls"):
        own = address_in("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") or address_in("AWS_ENDPOINT_URL")
        if url := own or profile.get("endpoint_url"):
            return str(url)
    region = region_of(settings)
    service = "bedrock-runtime-fips" if is_on("use_fips_endpoint") else "bedrock-runtime"
    domain = _domains(region)["dualStackDnsSuffix" if is_on("use_dualstack_endpoint") else "dnsSuffix"]
    return f"https://{service}.{region}.{domain}"


def region_of(settings: Mapping[str, Any]) -> str:
    """The region that is configured, or else the environment's, or else the profile's."""
    found = settings["region"] or variable("AWS_REGION", "AWS_DEFAULT_REGION") or _profile(settings).get("region", "")
    if not (name := str(found).strip()):
        raise InvalidRequestError(
            "amazon-bedrock needs a region: set AWS_REGION, or use configure(region=...), "
            "or a profile that has one, with llmcore-trio[bedrock] installed",
            stage="prepare",
        )
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", name):
        raise InvalidRequestError(f"region must be a name such as 'us-east-1', not {name!r}", stage="prepare")
    return name


def files_version() -> int | None:
    """A number that changes when AWS's shared files do. `None` if there are none."""
    contents = tuple(file_content(os.path.expandvars(variable(name) or usual)) for name, usual in _FILES.items())
    return hash(contents) if any(contents) else None


def _profile(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    name = settings["profile"] or variable("AWS_DEFAULT_PROFILE", "AWS_PROFILE") or "default"
    return {} if (version := files_version()) is None else _read_profile(name, version)


@lru_cache(maxsize=16)
def _read_profile(name: str, _version: int) -> Mapping[str, Any]:
    """A profile's settings, under those that it has for Bedrock alone. Only signing minds if it does not exist."""
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        return {}
    try:
        config = Session().full_config
    except BotoCoreError as error:
        raise InvalidRequestError(f"could not read the AWS profile: {error}", stage="prepare") from None
    profile = config["profiles"].get(name, {})
    return {**profile, **config.get("services", {}).get(profile.get("services"), {}).get("bedrock_runtime", {})}


@lru_cache(maxsize=16)
def _domains(region: str) -> Mapping[str, str]:
    """The domains of the part of AWS that a region is in: China and the sovereign clouds have their own."""
    if _ORDINARY_REGION.fullmatch(region):
        return _ORDINARY_DOMAINS
    try:
        from botocore.loaders import Loader
    except ImportError:
        raise InvalidRequestError(
            f"finding the address of {region} needs botocore: pip install 'llmcore-trio[bedrock]', "
            "or use configure(base_url=...)"
        ) from None
    partitions = Loader().load_data("partitions")["partitions"]
    return next((part["outputs"] for part in partitions if re.match(part["regionRegex"], region)), _ORDINARY_DOMAINS)
