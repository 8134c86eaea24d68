"""Reading and writing a journal from outside a run."""

from typing import Any, TypeVar

import attrs

from llmcore.environment import require_trio
from llmcore.errors import ConflictError, bad_argument
from llmcore.runs import RunState
from llmcore.runs.driving import goes_on_from
from llmcore.schema.runs import fields_of
from llmcore.values import Message

from .protocol import Journal, checked_journal, name_of
from .reader import Reader
from .writer import claimed

T = TypeVar("T")


async def load(journal: Journal, revision: int | None = None) -> RunState[Any] | None:
    """The state of a journal's run, or `None` if the journal is empty. It can be read while another process writes.

    Args:
        journal: Such as `llmcore.journals.SQLite("chats.db").journal("chat-7")`.
        revision: An earlier state's `revision`. By default, the latest.

    Raises:
        InvalidRequestError: The journal has no such revision.
        JournalError: The store failed, or an entry is damaged or too new.
    """
    require_trio()
    return (await Reader.at(checked_journal(journal), revision)).state()


async def save(journal: Journal, state: RunState[T], *, rewind: bool = False) -> RunState[T]:
    """Append a state to a journal, as after an approval, and return it with its new `revision`. Nothing is run.

    Args:
        journal: Where to keep it. An empty one takes any state.
        state: The journal's latest state, or one that was derived from it.
        rewind: Accept a state that derives from an earlier revision, or from none. The entries since then stay, and
            `load` can still read them, but they leave the conversation and its `transcript`. No call is undone.

    Raises:
        ConflictError: The journal has another writer, has moved on since the state was loaded, or holds another run.
        InvalidRequestError: The state holds something that cannot be stored.
        JournalError: The store failed, or an entry is damaged or too new.
    """
    require_trio()
    if not isinstance(state, RunState):
        raise bad_argument(f"state must be a RunState, such as result.state, not {state!r:.80}")
    async with claimed(journal) as writer:
        if (latest := writer.state) and state.revision != latest.revision:
            if not rewind:
                raise ConflictError(
                    f"{name_of(journal)} is at revision {latest.revision}, and the state's is {state.revision}; "
                    "load it again, or pass rewind=True to go back",
                    stage="journal",
                )
            await writer.rewind(state.revision)
        elif latest and not (rewind or goes_on_from(state, latest)):
            raise ConflictError(
                f"{name_of(journal)} holds another run than this state's; load it again", stage="journal"
            )
        return attrs.evolve(state, revision=await writer.append(state))


async def transcript(journal: Journal) -> tuple[Message, ...]:
    """Every message of a journal's conversation, in order, as it was before any compaction.

    It ends with the results of an unfinished turn so far, and the messages that wait for that turn to end.

    Args:
        journal: The journal to read.

    Raises:
        JournalError: The store failed, or an entry is damaged or too new.
    """
    require_trio()
    reader = Reader(checked_journal(journal))
    messages: list[Message] = []
    await reader.read_conversation(after_each=lambda body: messages.extend(reader.said_in(body)))
    if (state := reader.state()) is None:
        return ()
    stored = fields_of(state)
    return (*messages, *state.messages[len(stored["history"]) :], *stored["queued"])
