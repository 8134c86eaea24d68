"""Setting up Temporal's client, workers and replayer for llmcore's values."""

import dataclasses
import importlib
import os

from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from llmcore.errors import LLMError, bad_argument

from .controls import EarlyUpdates
from .payloads import with_values
from .storage import BlobDriver, FolderStore, Store, with_driver

# llmcore imports these on first use. Inside a workflow task, that could take long enough to count as a deadlock.
_LATE_IMPORTS = ("docstring_parser", "jsonschema", "referencing")


class LLMCorePlugin(SimplePlugin):
    """Pass it in `plugins=` to every `Client` and `Replayer`. A `Worker` gets it from its client.

    With it, llmcore's values and lists of them can be arguments and results, conversations and large payloads go to the
    store instead of the history, and an `LLMError` that a workflow does not catch fails that workflow. Your own
    payloads go to the store from 256 KiB, unless you have set up external storage for them. A payload codec hides which
    are llmcore's, so with one they all go from 4 KiB.

    Args:
        store: A folder, or a `Store` of your own. Every client and worker must reach the same one.
    """

    def __init__(self, store: Store | str | os.PathLike[str] = "llmcore-store") -> None:
        if not isinstance(store, Store | str | os.PathLike):
            problem = f"store must be a folder's path, or have the methods put and get; not a {type(store).__name__}"
            raise bad_argument(problem)
        driver = BlobDriver(store if isinstance(store, Store) else FolderStore(store))

        def converter(given: DataConverter | None) -> DataConverter:
            base = given or DataConverter.default
            return dataclasses.replace(
                base,
                payload_converter_class=with_values(base.payload_converter_class),
                external_storage=with_driver(driver, base.external_storage, has_codec=base.payload_codec is not None),
            )

        super().__init__(
            "llmcore",
            data_converter=converter,
            interceptors=[EarlyUpdates()],
            workflow_runner=_runner,
            workflow_failure_exception_types=[LLMError],
        )


def _runner(given: WorkflowRunner | None) -> WorkflowRunner:
    for name in _LATE_IMPORTS:
        importlib.import_module(name)
    runner = given or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("llmcore", "attr", "attrs", *_LATE_IMPORTS)
    return dataclasses.replace(runner, restrictions=restrictions)
