"""What a turn used, and what that cost."""

from collections.abc import Iterable
from decimal import Context, Decimal, localcontext

from attrs import field, fields, frozen

from .fields import JSON

# The application's own decimal context may be too coarse for fractions of a cent.
EXACT = Context(prec=40)


@frozen
class Usage:
    """Token counts. One that the provider did not report is `None`, never 0.

    `input_tokens` includes the cached ones and `output_tokens` the reasoning ones, whatever the provider's own habit.
    `cache_write_1h_input_tokens` is the share of the cache writes that is kept for an hour, which costs more.
    `native` is the provider's report as it came. Usages add up with `+`, and so do costs.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    total_tokens: int | None = None
    native: JSON = field(default=None, repr=False, hash=False)
    cache_write_1h_input_tokens: int | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.total_tokens is None and self.input_tokens is not None and self.output_tokens is not None:
            object.__setattr__(self, "total_tokens", self.input_tokens + self.output_tokens)

    def __add__(self, other: "Usage") -> "Usage":
        return sum_usage((self, other)) if isinstance(other, Usage) else NotImplemented


def sum_usage(usages: Iterable[Usage]) -> Usage:
    """Add up what was reported. A count that nobody reported stays `None`."""
    reported = [usage for usage in usages if usage != Usage()]
    if len(reported) == 1:
        return reported[0]

    def total(name: str) -> int | None:
        counts: list[int] = [count for usage in reported if (count := getattr(usage, name)) is not None]
        return sum(counts) if counts else None

    return Usage(**{count.name: total(count.name) for count in fields(Usage) if count.name != "native"})


def _to_price(price: Decimal | float | str) -> Decimal:
    try:
        exact = Decimal(str(price))
        if exact >= 0 and exact.is_finite():
            return exact
    except ArithmeticError:
        pass
    raise ValueError(f"a price must be a number of zero or more, not {price!r}")


def _to_optional_price(price: Decimal | float | str | None) -> Decimal | None:
    return None if price is None else _to_price(price)


@frozen
class Prices:
    """Prices per million tokens, for prompts of more than `above_tokens`.

    A cache price left out is the input price, and a reasoning price left out is the output price.
    """

    input: Decimal = field(converter=_to_price)
    output: Decimal = field(converter=_to_price)
    cache_read: Decimal | None = field(default=None, kw_only=True, converter=_to_optional_price)
    cache_write: Decimal | None = field(default=None, kw_only=True, converter=_to_optional_price)
    cache_write_1h: Decimal | None = field(default=None, kw_only=True, converter=_to_optional_price)
    reasoning: Decimal | None = field(default=None, kw_only=True, converter=_to_optional_price)
    above_tokens: int = field(default=0, kw_only=True)
    catalog_version: str | None = field(default=None, kw_only=True)


@frozen(kw_only=True)
class Cost:
    """An estimate of what the tokens cost. Each token is in one field of the breakdown, which adds up to `total`.

    `prices` holds the price lists that were used: one for a turn, perhaps several for a run.
    """

    total: Decimal
    input: Decimal = Decimal(0)
    cache_read: Decimal = Decimal(0)
    cache_write: Decimal = Decimal(0)
    output: Decimal = Decimal(0)
    reasoning: Decimal = Decimal(0)
    currency: str = "USD"
    prices: tuple[Prices, ...] = field(default=(), converter=tuple[Prices, ...], repr=False)

    @property
    def catalog_version(self) -> str | None:
        """The catalog snapshot that the prices came from, or `None` if they are the caller's own."""
        return next((prices.catalog_version for prices in self.prices if prices.catalog_version), None)

    def __add__(self, other: "Cost") -> "Cost":
        total = sum_costs((self, other)) if isinstance(other, Cost) else None
        return NotImplemented if total is None else total


def sum_costs(costs: Iterable[Cost | None]) -> Cost | None:
    """Add up costs. One that is unknown makes the sum unknown."""
    known = []
    for cost in costs:
        if cost is None:
            return None
        known.append(cost)
    if not known:
        return None
    with localcontext(EXACT):
        amounts = {
            name: sum((getattr(cost, name) for cost in known), Decimal(0))
            for name in ("total", "input", "cache_read", "cache_write", "output", "reasoning")
        }
    prices = dict.fromkeys(prices for cost in known for prices in cost.prices)
    return Cost(**amounts, currency=known[0].currency, prices=prices)
