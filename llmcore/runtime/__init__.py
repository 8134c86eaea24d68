"""The Trio side: it performs the core's effects, and owns every task, socket and clock.

`api.py` resolves a call and opens a stream (`streams.py`), whose one task runs the `Interpreter` (`interpreter.py`).
That sends requests (`exchange.py`) on connections (`connection.py`, `link.py`) from the `pool.py`, runs tools
(`tool_runner.py`), and hands events to the consumer through an `Outlet` (`outlet.py`).
"""

import logging

from .api import generate, generate_turn, prepare, run_tools, stream, stream_turn
from .environment import provide
from .streams import RunStream, TurnStream

logging.getLogger("llmcore").addHandler(logging.NullHandler())

__all__ = [
    "RunStream",
    "TurnStream",
    "generate",
    "generate_turn",
    "prepare",
    "provide",
    "run_tools",
    "stream",
    "stream_turn",
]
