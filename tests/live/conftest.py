"""One real model for each protocol. A test is skipped unless its provider's key is in the environment."""

import os

import pytest

import llmcore_providers

MODELS = {
    "openai-chat": "openai:gpt-5-mini",
    "openai-responses": "openai:gpt-5-mini",
    "anthropic-messages": "anthropic:claude-haiku-4-5",
    "gemini": "google:gemini-3-flash-preview",
    "bedrock-converse": "amazon-bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0",
}
OTHER_CREDENTIALS = {"amazon-bedrock": ("AWS_ACCESS_KEY_ID", "AWS_PROFILE")}


@pytest.fixture(params=MODELS)
def model(request):
    """`LLMCORE_LIVE_GEMINI=google:another-id`, and its like for the other protocols, replaces the default."""
    protocol = request.param
    name = os.environ.get(f"LLMCORE_LIVE_{protocol.upper().replace('-', '_')}") or MODELS[protocol]
    model = llmcore_providers.model(name, protocol=protocol, max_tokens=4000, timeout=120)
    variables = (*model.provider.env, *OTHER_CREDENTIALS.get(model.provider.id, ()))
    if variables and not any(map(os.environ.get, variables)):
        pytest.skip(f"{name} needs {' or '.join(variables)}")
    return model
