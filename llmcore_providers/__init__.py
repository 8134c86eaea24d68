"""The built-in providers, one module each. Import one, or look it up by id here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llmcore.provider import Model, Provider

__all__ = ["PROVIDER_IDS", "model", "provider"]

PROVIDER_IDS: tuple[str, ...] = (
    "alibaba",
    "alibaba-cn",
    "amazon-bedrock",
    "anthropic",
    "azure",
    "baseten",
    "cerebras",
    "deepinfra",
    "deepseek",
    "fireworks-ai",
    "github-copilot",
    "google",
    "google-vertex",
    "google-vertex-anthropic",
    "groq",
    "huggingface",
    "litellm",
    "llama.cpp",
    "lmstudio",
    "mistral",
    "moonshotai",
    "ollama",
    "openai",
    "openai-compatible",
    "opencode",
    "openrouter",
    "perplexity",
    "togetherai",
    "venice",
    "vercel",
    "vllm",
    "xai",
    "zai",
)
"""The ids that `provider` knows. They are those of models.dev, where it lists the provider."""


def provider(id: str) -> "Provider":
    """The built-in provider with this id. Raises `LookupError` for an unknown one."""
    from llmcore.provider import Provider

    if id not in PROVIDER_IDS:
        raise LookupError(f"unknown provider {id!r}; {_suggestion(str(id).lower())}")
    module = import_module("." + id.removeprefix("amazon-").replace("-", "_").replace(".", "_"), __name__)
    return next(value for value in vars(module).values() if isinstance(value, Provider) and value.id == id)


def model(name: str, /, **defaults: Any) -> "Model":
    """The model named `"provider:id"`, with the keywords of `Provider.model`. The id may hold more colons.

    Raises `LookupError` if the name is not of that form, or the provider is unknown.
    """
    provider_id, _, id = name.partition(":")
    if not id:
        raise LookupError(f"name a model as 'provider:id', such as 'openai:gpt-4.1-mini', not {name!r}")
    return provider(provider_id).model(id, **defaults)


def _suggestion(id: str) -> str:
    from difflib import get_close_matches

    nearest = [known for known in PROVIDER_IDS if id and id in known] or get_close_matches(id, PROVIDER_IDS, cutoff=0.7)
    if nearest:
        return f"did you mean {' or '.join(map(repr, nearest))}?"
    return f"the choices are: {', '.join(PROVIDER_IDS)}"
