"""What `llmcore.sync` and `llmcore.aio` share.

A call is a `Job` on one background Trio thread (`background.py`), and a stream is read through a `Relay` (`relay.py`).
The two facades differ only in how they wait for a job, and in where the caller's async functions run.
"""

from .background import Job, background
from .relay import Relay, RunView, StreamView

__all__ = ["Job", "Relay", "RunView", "StreamView", "background"]
