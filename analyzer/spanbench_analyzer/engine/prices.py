"""Each model's rates: the user's own, else the list prices that genai-prices holds. Nothing is fetched."""

import contextlib
import fnmatch
from collections.abc import Iterator
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from spanbench_core.settings import Price, Prices
from .database import literal

if TYPE_CHECKING:  # It takes a while to load, so it is imported once a model is new to the cache.
    from genai_prices.types import ModelInfo

Use = tuple[str, str]  # A model, and its tier or "".

_NAMES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


class Rate(Struct, omit_defaults=True):
    """Dollars for a million tokens. Of a model's rates that apply to a call, the last counts."""

    model: str
    source: str
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    tier: str = ""
    since: str = "1970-01-01"
    from_minute: int = 0  # Of the day, in UTC.
    to_minute: int = 1440
    above_tokens: int = -1  # Of a call's input.


def rates_of(use: Use, own: Prices) -> list[Rate]:
    model = use[0]
    for pattern in sorted(own, key=lambda pattern: pattern.lower() != model.lower()):
        if pattern.lower() == model.lower() or fnmatch.fnmatchcase(model.lower(), pattern.lower()):
            return [_rate(use, "settings", own[pattern])]
    found = _listed(model)
    return list(_list_rates(use, found)) if found else []


def rates_macro(rates: list[Rate], scope: str = "") -> str:
    """Defines rate_rows(), which the view `prices` reads."""
    rows = [msgspec.structs.asdict(rate) | {"rank": rank} for rank, rate in enumerate(rates)]
    kinds = {str: "VARCHAR", float: "DOUBLE", int: "BIGINT"}
    shape = [{field.name: kinds[field.type] for field in msgspec.structs.fields(Rate)} | {"rank": "BIGINT"}]
    listed, shaped = (literal(msgspec.json.encode(value).decode()) for value in (rows, shape))
    return f"CREATE {scope} MACRO rate_rows() AS TABLE SELECT unnest(from_json({listed}, {shaped}), recursive := true)"


def _rate(use: Use, source: str, price: Price, **more: Any) -> Rate:
    read, write = (price.input if own is None else own for own in (price.cache_read, price.cache_write))
    hour = write if price.cache_write_1h is None else price.cache_write_1h
    return Rate(use[0], source, price.input, price.output, read, write, hour, use[1], **more)


def _listed(model: str) -> "ModelInfo | None":
    """A name such as anthropic/claude-sonnet-4.5 is its maker's, else a router's, and Bedrock has its own."""
    from genai_prices.data_snapshot import get_snapshot

    maker, _, bare = model.partition("/")
    tries = [(model, None), *([(bare, maker), (model, "openrouter")] if bare else [])]
    for name, provider in [*tries, *[(model, "aws")] * ("anthropic." in model or "amazon." in model)]:
        with contextlib.suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, None)[1]
    return None


def _list_rates(use: Use, info: "ModelInfo") -> Iterator[Rate]:
    """Asks for the prices at each date and time of day at which one changes. A tier without any is unpriced."""
    from genai_prices import __version__
    from genai_prices.types import TieredPrices

    context = dict.fromkeys(("speed", "service_tier", "processing"), use[1])
    variants = [v for v in info.price_variants or () if v.when.items() <= context.items()]
    if use[1] and not variants:
        return
    limits = [own.constraint for own in (*(info.prices if isinstance(info.prices, list) else ()), *variants)]
    days = sorted(
        {"1970-01-01", *(str(limit.start_date) for limit in limits if limit and hasattr(limit, "start_date"))}
    )
    clocks = [getattr(limit, name, None) for limit in limits for name in ("start_time", "end_time")]
    minutes = sorted({0, *(clock.hour * 60 + clock.minute for clock in clocks if clock)})
    for day in days:
        for start, end in zip(minutes, [*minutes[1:], 1440], strict=True):
            moment = datetime.combine(datetime.fromisoformat(day), time(*divmod(start, 60)), UTC)
            listed = info.get_prices(moment, context if use[1] else None)
            prices = [getattr(listed, name, None) for name in _NAMES]
            if prices[0] is None or prices[1] is None:
                continue
            steps = {
                tier.start for price in prices if isinstance(price, TieredPrices) for tier in price.tiers
            }
            for above in sorted({-1, *steps}):
                own: list[Any] = [_at(price, above) for price in prices]
                source = f"genai-prices {__version__}, {info.id}"
                yield _rate(
                    use, source, Price(*own), since=day, from_minute=start, to_minute=end, above_tokens=above
                )


def _at(price: Any, above: int) -> float | None:
    """Past a step, all of a call's tokens have that step's price."""
    if hasattr(price, "tiers"):
        price = [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]
    return None if price is None else float(price)
