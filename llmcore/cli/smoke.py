"""`smoke`: every check on every model. Models run side by side, and each model's checks one after another."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Literal, TypeAlias

import trio
from attrs import frozen

from llmcore import Cost, LLMError, Model, UnsupportedCapabilityError
from llmcore.values.usage import sum_costs

from .checks import CHECKS, Failed, Probe, Skipped
from .fixtures import Unredactable, case_folder, write_case
from .recording import Recorder
from .selection import named_model, running
from .terminal import dollars, note, show_table

_Outcome: TypeAlias = Literal["pass", "skip", "FAIL"]

_HEADINGS = ("MODEL", "CHECK", "OUTCOME", "FIRST TOKEN", "COST", "DETAIL")


@frozen
class _Finding:
    check: str
    outcome: _Outcome
    detail: str = ""
    first_token_seconds: float | None = None
    cost: Cost | None = None

    def cells(self) -> tuple[str, ...]:
        waited = "-" if self.first_token_seconds is None else f"{self.first_token_seconds:.2f} s"
        return self.check, self.outcome, waited, dollars(self.cost) if self.cost else "-", self.detail


def main(arguments: Namespace) -> int:
    """Print a table of findings. The status is 1 if any check failed."""
    models = [named_model(name, arguments.base_url) for name in arguments.model or [None]]
    if arguments.record:
        arguments.record.mkdir(parents=True, exist_ok=True)  # A bad folder is found before anything is paid for.
    findings = trio.run(_check_all, models, arguments.record)
    show_table([_HEADINGS, *((name, *finding.cells()) for name in findings for finding in findings[name])])
    count = Counter(finding.outcome for found in findings.values() for finding in found)
    note(f"{count['pass']} passed, {count['skip']} skipped, {count['FAIL']} failed")
    return 1 if count["FAIL"] else 0


async def _check_all(models: list[Model], record: Path | None) -> dict[str, list[_Finding]]:
    by_name = {str(model): model for model in models}
    findings: dict[str, list[_Finding]] = {name: [] for name in by_name}
    async with trio.open_nursery() as nursery:
        for name, model in by_name.items():
            nursery.start_soon(_check_model, model, record, findings[name])
    return findings


async def _check_model(named: Model, record: Path | None, findings: list[_Finding]) -> None:
    try:
        async with running(named) as model:
            for check in CHECKS:
                if findings and findings[0].outcome == "FAIL" and findings[0].first_token_seconds is None:
                    findings.append(_Finding(check, "skip", "the model gave no answer at all"))
                # Half a response would make no fixture.
                elif record and check != "cancellation":
                    findings.append(await _check_and_record(check, model, record))
                else:
                    findings.append(await _check(check, model))
    except LLMError as error:
        findings.append(_Finding("start", "FAIL", str(error)))


async def _check(check: str, model: Model) -> _Finding:
    probe = Probe(model)
    outcome: _Outcome = "pass"
    detail = ""
    try:
        await CHECKS[check](probe)
    except (Skipped, UnsupportedCapabilityError) as reason:
        # What follows the semicolon is advice for callers of the library.
        outcome, detail = "skip", str(reason).partition(";")[0].replace(str(model), "the model")
    except (Failed, LLMError) as error:
        outcome, detail = "FAIL", str(error)
    cost = sum_costs(turn.cost for run in probe.runs for turn in run.progress.turns)
    return _Finding(check, outcome, detail, probe.first_token_seconds, cost)


async def _check_and_record(check: str, model: Model, root: Path) -> _Finding:
    async with Recorder(model) as recorder:
        finding = await _check(check, recorder.model)
    for number, exchange in enumerate(recorder.exchanges, 1):
        folder = case_folder(root, model, f"{check}-{number}")
        try:
            await write_case(folder, model, exchange)
        except Unredactable as reason:
            note(f"llmcore: {folder} was not written: {reason}")
    return finding
