"""Everything that a call decides, with no I/O.

A call's arguments become a `Call` (`call.py`). The run machine (`run.py`) loops over the turn machine (`turn.py`),
which prepares a request (`pipeline.py`) and has a `ResponseReader` (`reader.py`) turn its response into events. The
`Ledger` (`ledger.py`) folds those into results. The machines are generators that yield `effects` for the runtime to
perform, and are resumed with the outcome.
"""

from .options import CallOptions, RequestOptions, RunOptions, request
from .retry import Retry
from .stop import StopWhen

__all__ = ["CallOptions", "RequestOptions", "Retry", "RunOptions", "StopWhen", "request"]
