import os
import re

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

AMBIENT = re.compile(r"(?i).*_API_KEY|.*_TOKEN|.*_proxy|(AWS|AZURE|GOOGLE|LITELLM|LLMCORE|VLLM)_.*")


@pytest.fixture(autouse=True)
def no_ambient_credentials(request, monkeypatch):
    """Keep the developer's own keys and proxies out of every test that is not meant to use them."""
    if not any(request.node.get_closest_marker(name) for name in ("live", "local")):
        for name in filter(AMBIENT.fullmatch, list(os.environ)):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
