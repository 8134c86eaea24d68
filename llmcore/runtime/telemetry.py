"""The points at which a call can be observed. `otel.py` fills them in."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from llmcore.errors import LLMError
from llmcore.values import ToolCall, ToolResult

from .environment import Environment

if TYPE_CHECKING:
    from llmcore.core.effects import Exchange
    from llmcore.core.ledger import Ledger

    from .exchange import Attempt


class Telemetry:
    """Observes nothing."""

    def run(self, ledger: "Ledger") -> AbstractContextManager[object]:
        return nullcontext()

    def turn(self, ledger: "Ledger") -> AbstractContextManager[object]:
        return nullcontext()

    def request(self, exchange: "Exchange", attempt: "Attempt") -> AbstractContextManager[object]:
        return nullcontext()

    def retry(self, seconds: float, error: LLMError) -> AbstractContextManager[object]:
        return nullcontext()

    def tool(self, call: ToolCall) -> AbstractContextManager[Callable[[ToolResult], None]]:
        return nullcontext(lambda _: None)


def telemetry_for(environment: Environment) -> Telemetry:
    # An application that has not imported OpenTelemetry has not set it up, and need not pay for importing it.
    if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
        return Telemetry()
    from .otel import OpenTelemetry

    return OpenTelemetry(environment.capture_content)
