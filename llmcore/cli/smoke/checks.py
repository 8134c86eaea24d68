"""The checks in their order, and how one is run. A check passes by returning.

Each check runs with the capabilities that those before it found. So one fault fails one check, and the rest show how
an application would fare with that fault worked around.
"""

from collections.abc import Awaitable, Callable, Mapping

from attrs import evolve, field, frozen

import llmcore
from llmcore import LLMError, Model, UnsupportedCapabilityError
from llmcore.cli.advice import in_flags

from . import answer_checks, prompt_checks, tool_checks
from .findings import Finding
from .probe import Failed, Knowledge, Probe, Skipped, Weak

# These say nothing of what the model can do.
_NO_ACCESS = (
    llmcore.AuthenticationError,
    llmcore.QuotaExceededError,
    llmcore.RateLimitError,
    llmcore.TransportError,
    llmcore.DeadlineExceededError,
)


@frozen
class Check:
    """One row of the table.

    Attributes:
        run: Makes the calls.
        tries: The capabilities that it assumes of a model that the catalog does not know, and proves by passing.
        disproves: The capabilities that hold if it fails.
        optional: Whether many sound hosts lack this, so that the failure of an unknown model is only a skip.
        recorded: Whether its exchanges make fixtures: each one streamed turn, with a short prompt.
    """

    run: Callable[[Probe], Awaitable[None]]
    tries: Mapping[str, object] = field(factory=dict)
    disproves: Mapping[str, object] = field(factory=dict)
    optional: bool = False
    recorded: bool = True


CHECKS = {
    "text": Check(answer_checks.text),
    "streaming": Check(answer_checks.streaming),
    "whole": Check(answer_checks.whole, recorded=False),
    "usage": Check(answer_checks.usage),
    "system": Check(prompt_checks.system),
    "stop": Check(answer_checks.stop),
    "token-limit": Check(answer_checks.token_limit),
    "tools": Check(tool_checks.tools, disproves={"tools": False}),
    "forced-tool": Check(tool_checks.forced_tool, disproves={"forced_tools": False}),
    "parallel-tools": Check(tool_checks.parallel_tools),
    "schema": Check(tool_checks.schema, tries={"structured_output": True}, disproves={"structured_output": False}),
    "schema-and-tools": Check(
        tool_checks.schema_and_tools, disproves={"structured_output_with_tools": False}, optional=True
    ),
    "output": Check(tool_checks.output),
    "image": Check(prompt_checks.image, tries={"input_modalities": ("text", "image")}, optional=True),
    "reasoning": Check(answer_checks.reasoning),
    "counting": Check(prompt_checks.counting, recorded=False),
    "cache": Check(prompt_checks.cache, recorded=False),
    "bad-model": Check(prompt_checks.bad_model, recorded=False),
    "overflow": Check(prompt_checks.overflow, recorded=False),
    "cancellation": Check(answer_checks.cancellation, recorded=False),
}


def is_known(model: Model) -> bool:
    """Whether the catalog has the model itself, and not just a guess from its name."""
    return "context_tokens" in model.provider.catalog.get(model.id, {})


def guesses(name: str, model: Model, knowledge: Knowledge) -> dict[str, object]:
    """The capabilities that a check assumes of this model, beyond what is known or stated."""
    if is_known(model):
        return {}
    bare = type(model.capabilities)()
    unset = {key for key in CHECKS[name].tries if getattr(model.capabilities, key) == getattr(bare, key)}
    return {key: CHECKS[name].tries[key] for key in unset - knowledge.stated.keys()}


async def run_check(name: str, model: Model, knowledge: Knowledge, guessed: Mapping[str, object]) -> Finding:
    """Run a check on a model that has the `guessed` capabilities, and add what it shows to the `knowledge`."""
    check = CHECKS[name]
    finding = await _judged(name, Probe(model, knowledge))
    if finding.outcome == "pass":
        knowledge.found.update(guessed)
    if finding.outcome in ("pass", "skip") or isinstance(finding.error, _NO_ACCESS):
        return finding
    if finding.outcome == "FAIL" and not (finding.error and finding.error.retryable):
        knowledge.found.update(check.disproves)
    was_claimed = is_known(model) or check.disproves.keys() & knowledge.stated.keys() or (check.tries and not guessed)
    if check.optional and not was_claimed:
        return evolve(finding, outcome="skip", detail=f"it does not work here: {finding.detail}")
    return finding


async def _judged(name: str, probe: Probe) -> Finding:
    finding = Finding(probe.model, name, "pass")
    try:
        await CHECKS[name].run(probe)
    except UnsupportedCapabilityError as lack:
        words = str(lack).partition(";")[0].replace(str(probe.model), "the model")
        finding = evolve(finding, outcome="skip", detail=words)
    except Skipped as reason:
        finding = evolve(finding, outcome="skip", detail=str(reason))
    except Weak as weakness:
        finding = evolve(finding, outcome="weak", detail=str(weakness))
    except Failed as failure:
        finding = evolve(finding, outcome="FAIL", detail=str(failure))
        if isinstance(cause := failure.__cause__, LLMError):
            finding = evolve(finding, detail=f"{failure}: {in_flags(cause)}", error=cause)
    except LLMError as error:
        finding = evolve(finding, outcome="FAIL", detail=in_flags(error), error=error)
    return evolve(finding, first_token_seconds=probe.first_token_seconds, turns=probe.turns)
