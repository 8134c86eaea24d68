"""A run that is written to a journal ahead of its effects."""

import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

import attrs
import trio

from llmcore.agents.agent import Agent, derived
from llmcore.agents.resolving import resolve_state
from llmcore.errors import ConflictError, LLMError, bad_argument
from llmcore.journals.protocol import checked_journal
from llmcore.journals.writer import Writer, claimed
from llmcore.runs import RunState
from llmcore.runs.driving import goes_on_from, is_finished, prompt_of, succeeding, successor_history, with_prompt
from llmcore.runs.request_options import START_OPTIONS, Prompt, layered
from llmcore.values import Message, Request

from .deadlines import TimeLimit
from .run import Run

logger = logging.getLogger("llmcore")

LAST_WRITE_SECONDS = 30.0

_UNKNOWN: RunState[Any] = RunState(request=Request(messages=[Message.user("?")]))


class JournaledRun(Run):
    """Until it is open, `state` is only what the arguments give, since the journal has the rest."""

    def __init__(
        self, agent: Agent, prompt: Prompt | None, request: Request | None, options: Mapping[str, Any]
    ) -> None:
        self._journal, self._options, self._request = checked_journal(options["journal"]), options, request
        self._says_nothing = prompt is None and not self._gives_history()
        self._is_open = self._is_new = False
        self._writer: Writer | None = None
        self._write_failure: LLMError | None = None
        self._saved: RunState[Any] | None = None
        self._claim, self._writing = AsyncExitStack(), trio.Lock()
        if self._says_nothing and options.get("resume") is None:
            super().__init__(agent, _UNKNOWN)
        else:
            super().__init__(*resolve_state(agent, prompt, request, options))

    async def open(self) -> None:
        with TimeLimit("timeout", self.agent._timeout).running():
            writer = await self._claim.enter_async_context(claimed(self._journal))
            if (latest := writer.state) is None:
                self._begin_journal()
            elif (resume := self._options.get("resume")) is not None:
                _check_is_latest(resume, latest)
            elif self._says_nothing:
                self._go_on(latest)
            elif (repeated := await self._repeated(writer, latest)) is None:
                self._begin_after(latest)
            elif repeated.revision == latest.revision:
                self._go_on(latest)
            else:
                return self._give_again(repeated)
        self._writer, self._is_open = writer, True
        return None

    async def save(self) -> bool:
        if self.state is self._saved or not (self._writer or self._write_failure):
            return False
        async with self._writing:
            if self.state is not self._saved:
                await self._write(self.state)
        return True

    async def close(self) -> None:
        """What a failure or a cancellation cut off is written too, with what it had spent."""
        with trio.move_on_after(LAST_WRITE_SECONDS, shield=True):
            try:
                if self.final is None and self._writer:
                    self.state = attrs.evolve(self.state, revision=await self._append(self.snapshot()))
            except LLMError as error:
                logger.warning("the end of a run was not written to its journal: %s", type(error).__name__)
        self._writer = None
        await self._claim.aclose()

    def snapshot(self) -> RunState[Any]:
        if not self._is_open:
            raise RuntimeError("a run on a journal has a state only once its block has been entered")
        return super().snapshot()

    async def _write(self, state: RunState[Any]) -> None:
        revision = await self._append(state)
        has_moved_on = self.state is not state
        if revision != self.state.revision:
            self.state = attrs.evolve(self.state, revision=revision)
        self._saved = None if has_moved_on else self.state

    async def _append(self, state: RunState[Any]) -> int:
        """After a failure nothing more is written, so that nothing more happens."""
        if self._write_failure:
            raise self._write_failure
        assert self._writer is not None
        try:
            revision = await self._writer.append(state, new_run=self._is_new)
        except LLMError as error:
            self._write_failure, self._writer = error, None
            raise
        self._is_new = False
        return revision

    def _begin_journal(self) -> None:
        if self.state is _UNKNOWN:
            raise bad_argument("the journal is empty: pass a prompt to begin its first run")
        if self._options.get("resume") is None:
            self.state = with_prompt(self.state, self.state.messages[-1])

    def _begin_after(self, latest: RunState[Any]) -> None:
        *before, said = self.state.messages
        if (before and self._gives_history()) or said.role != "user":
            raise bad_argument("the journal already has a history; pass only the user's new message, as the prompt")
        options = {**self._options, "messages": successor_history(latest)}
        agent, state = resolve_state(self._first, said, self._request, options)
        self._adopt(agent, attrs.evolve(with_prompt(succeeding(state, latest), said), revision=latest.revision))
        self._is_new = True

    def _gives_history(self) -> bool:
        """An agent's own messages only begin a conversation."""
        return bool(self._options.get("messages") or getattr(self._request, "messages", ()))

    async def _repeated(self, writer: Writer, latest: RunState[Any]) -> RunState[Any] | None:
        """The run that this prompt has already started, if there is one. Two different ids are two messages."""
        id = self.state.id
        if id is not None and (found := await writer.run_with_id(id)):
            return found
        may_be_it = not is_finished(latest) and None in (id, latest.id)
        return latest if may_be_it and prompt_of(latest) == self.state.messages[-1] else None

    def _go_on(self, latest: RunState[Any]) -> None:
        # A repeat's options are those that the run began with, and it may have changed them since.
        spent = set() if self._says_nothing else {*START_OPTIONS, "output"} - {"tools"}
        options = {name: value for name, value in self._options.items() if name not in spent}
        # They still have the credentials and the functions that the journal lacks.
        given = {**self._first._given, "stop_when": self.state.stop_when or self._first._given.get("stop_when")}
        agent = derived(self._first, request=layered(self._first._request, self.state.request), given=given)
        self._adopt(*resolve_state(agent, None, None, {**options, "resume": latest}))
        self._is_steered = is_finished(latest) and not self._says_nothing  # A repeat only gets the result again.

    def _give_again(self, earlier: RunState[Any]) -> None:
        """The conversation has gone on since, so that run takes no step and nothing is written."""
        if not is_finished(earlier):
            raise ConflictError(f"the run {earlier.id!r} was left unfinished by a later message", stage="journal")
        self._adopt(self._first, earlier)
        self._is_steered = self._is_open = True


def _check_is_latest(state: RunState[Any], latest: RunState[Any]) -> None:
    if state.revision != latest.revision or not goes_on_from(state, latest):
        problem = f"the journal is at revision {latest.revision}, and this state is not made from that one"
        raise ConflictError(f"{problem}; load it again", stage="journal")
