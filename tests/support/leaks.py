"""Seeing what a call leaves behind."""

import gc
import sys
from contextlib import asynccontextmanager

import trio
import trio.testing


def running_tasks():
    def below(task):
        yield task
        for nursery in task.child_nurseries:
            for child in nursery.child_tasks:
                yield from below(child)

    return {task for task in below(trio.lowlevel.current_root_task()) if task.name != "llmcore pool"}


@asynccontextmanager
async def nothing_left_behind():
    """Fail if the block leaves a task, or anything that the garbage collector complains about."""
    unraisable = []
    before, hook = running_tasks(), sys.unraisablehook
    sys.unraisablehook = lambda report: unraisable.append(repr(report.exc_value))
    try:
        yield
        gc.collect(1)
        assert running_tasks() == before
        await trio.testing.wait_all_tasks_blocked()
    finally:
        sys.unraisablehook = hook
    assert unraisable == []
