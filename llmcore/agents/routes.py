"""The models that may take a turn, and the request as each of them gets it."""

from collections.abc import Mapping
from typing import Any

import attrs
from attrs import frozen

from llmcore.errors import bad_argument, checking_arguments
from llmcore.keywords import sequence_of
from llmcore.provider import Hooks, Model, Patch
from llmcore.provider.model_options import TIMEOUTS, stream_in, timeouts_in
from llmcore.provider.patch import in_order

_CHANGING_THE_MODEL = {"capabilities", "hooks", "patches", "stream", *TIMEOUTS}


@frozen
class Route:
    """One model, with the call's options laid over its own. `passed_over` names the models that come before it."""

    model: Model
    passed_over: tuple[str, ...]

    @property
    def idle_timeout(self) -> float:
        return self.model.timeouts.get("idle_timeout", 600.0)


def routes_for(model: Model, options: Mapping[str, Any]) -> tuple[Route, ...]:
    """The first model, and then its fallbacks. `capabilities` is for the first only."""
    routes = [Route(_with_options(model, options), ())]
    for fallback in sequence_of(Model, "fallbacks", options.get("fallbacks")):
        passed_over = tuple(str(route.model) for route in routes)
        routes.append(Route(_with_options(fallback, {**options, "capabilities": None}), passed_over))
    return tuple(routes)


def route_after(routes: tuple[Route, ...], passed_over: tuple[str, ...]) -> Route:
    """The fallback that has taken over from these models, or else the first model."""
    return next((route for route in routes if route.passed_over == passed_over), routes[0])


def checked_model(model: object) -> Model:
    if not isinstance(model, Model):
        hint = "such as OpenAI.model('gpt-4.1-mini') or llmcore_providers.model('openai:gpt-4.1-mini')"
        raise bad_argument(f"model must be a Model, {hint}, not {model!r:.80}")
    return model


def _with_options(model: Model, options: Mapping[str, Any]) -> Model:
    if options.keys().isdisjoint(_CHANGING_THE_MODEL):
        return model
    with checking_arguments():
        patches = sequence_of(Patch, "patches", options.get("patches"))
        return attrs.evolve(
            model,
            capabilities=model.capabilities.override(options.get("capabilities")),
            hooks=model.hooks + sequence_of(Hooks, "hooks", options.get("hooks")),
            patches=in_order(model.patches + patches) if patches else model.patches,
            timeouts={**model.timeouts, **timeouts_in(options)},
            stream=stream_in(options, model.stream),
        )
