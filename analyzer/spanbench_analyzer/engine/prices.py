"""Each model's rates: the user's own, else the list prices that genai-prices holds. Nothing is fetched."""

import contextlib
import difflib
import fnmatch
import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, time
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import Struct

from spanbench_core.errors import warn_once
from spanbench_core.settings import Price, Prices
from spanbench_core.vocabulary import MEDIA, UNBILLED
from .database import literal

if TYPE_CHECKING:  # It takes a while to load, so it is imported once a model is new to the cache.
    from genai_prices.types import ModelInfo, Provider

_NAMES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_FEES = {
    "web_searches": "web_searches_kcount",
    "file_searches": "storage_searches_kcount",
    "calls": "requests_kcount",
}
_UNCOUNTED = ("output_reasoning_mtok", "output_citation_mtok")  # A model that bills these is unpriced.
_REGIONS = {"": 1, "us": 1.1}  # Anthropic's factor on every kind of token, which genai-prices does not hold.

_FREE = re.compile(r"[:-]free$")
_LOCAL_SERVER = re.compile(
    r"(?:ollama(?:_chat)?|lm[-_ ]?studio|llama[-_.]?cpp|llamafile|(?:hosted_)?vllm|mlx)(?:/|$)"
)
# Ollama's tags, and weights as files. genai-prices would match such a name by how it starts.
_WEIGHTS = re.compile(r":(?:latest|cloud|q\d\w*|[\w.-]*\d[bm](?:-[\w.-]+)?)$|gguf|\bmlx\b")
# Nobody can run these themselves, so a host that we do not know only passes them on.
_CLOSED = re.compile(r"claude|gemini|grok|gpt-(?!oss)|\bo\d|deepseek-(?:chat|reasoner)")
_BEDROCK = re.compile(r"(?:^|[/.])[a-z]+\.[a-z]+[\d.-]")  # As in us.meta.llama3-8b.


class ModelUse(NamedTuple):
    """What decides a call's rates. "" is the usual, or not stated."""

    model: str
    tier: str = ""
    provider: str = ""
    region: str = ""

    @property
    def name(self) -> str:
        return f"{self.model} ({self.tier})" if self.tier else self.model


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
    provider: str = ""
    region: str = ""
    surcharges: dict[str, float] = {}  # What a million of a unit add to the above.

    @property
    def use(self) -> ModelUse:
        return ModelUse(self.model, self.tier, self.provider, self.region)


def rates_of(use: ModelUse, own: Prices) -> list[Rate]:
    if keys := sorted(_keys_for(use, own), key=lambda key: key.lower() != use.name.lower()):
        return [_rate(use, "settings", own[keys[0]])]
    model, provider = use.model.lower(), use.provider.lower()
    is_local = _LOCAL_SERVER.match(provider) or _LOCAL_SERVER.match(model)
    if use.tier == UNBILLED or _FREE.search(model) or (is_local and not model.endswith("cloud")):
        return [_rate(use, "free", Price(0, 0))]
    found = None if is_local or use.region not in _REGIONS else _listed(model, provider)
    return list(_list_rates(use, *found)) if found else []


def warn_of_unused(own: Prices, uses: Collection[ModelUse]) -> None:
    """A misspelt key would leave its model at the list price."""
    used, names = {key for use in uses for key in _keys_for(use, own)}, sorted({use.name for use in uses})
    for key in (key for key in own if uses and key not in used):
        likely = "".join(f' Did you mean "{name}"?' for name in difflib.get_close_matches(key, names, 1))
        warn_once(f'[prices."{key}"] matches no model in the log, so it changes no cost.{likely}')


def rates_macro(rates: list[Rate], scope: str = "") -> str:
    """Defines rate_rows(), which the view `prices` reads."""
    rows = [msgspec.structs.asdict(rate) | {"rank": rank} for rank, rate in enumerate(rates)]
    kinds = {str: "VARCHAR", float: "DOUBLE", int: "BIGINT", dict[str, float]: "MAP(VARCHAR, DOUBLE)"}
    shape = [{field.name: kinds[field.type] for field in msgspec.structs.fields(Rate)} | {"rank": "BIGINT"}]
    listed, shaped = (literal(msgspec.json.encode(value).decode()) for value in (rows, shape))
    return f"CREATE {scope} MACRO rate_rows() AS TABLE SELECT unnest(from_json({listed}, {shaped}), recursive := true)"


def _keys_for(use: ModelUse, own: Prices) -> Iterator[str]:
    """A tier has other prices, so a key must name it, as in "gpt-5 (flex)"."""
    name = use.name.lower()
    for key in (key for key in own if not use.tier or key.endswith(")")):
        if key.lower() == name or fnmatch.fnmatchcase(name, key.lower()):
            yield key


def _rate(use: ModelUse, source: str, price: Price, **when: Any) -> Rate:
    read, write = (price.input if own is None else own for own in (price.cache_read, price.cache_write))
    dollars = price.input, price.output, read, write
    hour = write if price.cache_write_1h is None else price.cache_write_1h
    return Rate(use.model, source, *dollars, hour, use.tier, provider=use.provider, region=use.region, **when)


def _listed(model: str, provider: str) -> "tuple[Provider, ModelInfo] | None":
    """As its provider lists it. Else a name such as anthropic/claude-sonnet-4.5 is its maker's, or a router's."""
    from genai_prices.data_snapshot import get_snapshot

    if _WEIGHTS.search(model):
        return None
    maker, _, bare = model.partition("/")
    is_host = "://" in provider
    tries: list[tuple[str, str | None, str | None]] = []
    if provider:
        tries.append((model, None, f"{provider}/") if is_host else (model, provider, None))
    if _BEDROCK.search(model):
        tries.append((model, "aws", None))
    if not is_host or _CLOSED.search(model):
        tries += [(model, None, None), *([(bare, maker, None), (model, "openrouter", None)] if bare else [])]
    for name, provider_id, url in tries:
        with contextlib.suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider_id, url)
    return None


def _list_rates(use: ModelUse, seller: "Provider", info: "ModelInfo") -> Iterator[Rate]:
    """Asks for the prices at each date and time of day at which one changes. A tier is unpriced until it has any."""
    from genai_prices import __version__

    context = dict.fromkeys(("speed", "service_tier", "processing"), use.tier)
    is_own = any(info is model for model in seller.models)  # A reseller's tiers are not the maker's.
    variants = [v for v in info.price_variants or () if is_own and v.when.items() <= context.items()]
    limits = [own.constraint for own in (*(info.prices if isinstance(info.prices, list) else ()), *variants)]
    days = {"1970-01-01", *(str(day) for limit in limits if (day := getattr(limit, "start_date", None)))}
    clocks = [getattr(limit, name, None) for limit in limits for name in ("start_time", "end_time")]
    minutes = sorted({0, *(clock.hour * 60 + clock.minute for clock in clocks if clock)})
    source = f"genai-prices {__version__}, {info.id}"
    for day, (start, end) in product(sorted(days), pairwise([*minutes, 1440])):
        moment = datetime.combine(datetime.fromisoformat(day), time(*divmod(start, 60)), UTC)
        if use.tier and not any(not v.constraint or v.constraint.active(moment) for v in variants):
            continue
        given = vars(info.get_prices(moment, context if use.tier else None))
        listed = {name: price for name, price in given.items() if price is not None}
        if not listed.keys() >= {*_NAMES[:2]} or listed.keys() & {*_UNCOUNTED}:
            continue
        steps = {tier.start for price in listed.values() for tier in getattr(price, "tiers", ())}
        for above in sorted({-1, *steps}):
            prices = {
                name: _at(price, above, _REGIONS[use.region] if name.endswith("_mtok") else 1)
                for name, price in listed.items()
            }
            own: list[Any] = [prices.get(name) for name in _NAMES]
            when = {"since": day, "from_minute": start, "to_minute": end, "above_tokens": above}
            yield _rate(use, source, Price(*own), surcharges=_surcharges(prices), **when)


def _at(price: Any, above: int, factor: float) -> float:
    """Past a step, all of a call's tokens have that step's price."""
    if hasattr(price, "tiers"):
        price = [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]
    return round(float(price) * factor, 12)


def _surcharges(prices: dict[str, float]) -> dict[str, float]:
    """A cached audio token is also counted as input, as cached and as audio, so its surcharge is what those leave."""
    text, output = prices["input_mtok"], prices["output_mtok"]
    read = prices.get("cache_read_mtok", text)
    more = {unit: 1000 * prices.get(name, 0) for unit, name in _FEES.items()}
    for medium in MEDIA:
        more[f"input_{medium}"] = fresh = prices.get(f"input_{medium}_mtok", text) - text
        more[f"cached_{medium}"] = prices.get(f"cache_{medium}_read_mtok", read + fresh) - read - fresh
        more[f"output_{medium}"] = prices.get(f"output_{medium}_mtok", output) - output
    return {unit: rounded for unit, price in more.items() if (rounded := round(price, 12))}
