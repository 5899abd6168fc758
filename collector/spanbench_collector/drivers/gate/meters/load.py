"""Throughput: some users who each send a request as soon as the last is answered, in short bursts."""

import asyncio
import math
import socket
import time
from collections.abc import Sequence
from statistics import median

import aiohttp
import msgspec
from aiohttp.abc import ResolveResult
from yarl import URL

from spanbench_collector.drivers.gate.journeys import WalkedJourney, each_journey
from spanbench_collector.drivers.probe.fetch import LACKS_EXPECT, Search, status_problem
from spanbench_collector.drivers.probe.loopback import ADDRESSES, is_localhost
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_collector.drivers.rounds import in_turn
from spanbench_core.vocabulary import http as h

LOOKS = (3, 7)
_SECONDS = 0.5
_REQUESTS_EACH = 10  # Or the last replies, while some users are already done, would weigh too much.
_LONGEST_S = 3
_TRIAL_USERS = 4  # The standard library's servers let only five connections wait.
_TRIAL_REQUESTS = 4
_SLOWEST_TRIED_MS = 1000
_TRIAL_LOOKS = range(2, 10)


class Burst(msgspec.Struct):
    replies: int = 0
    failures: int = 0
    problem: str | None = None  # Of the first failure.
    seconds: float = 0
    cpu_s: float = 0  # Ours.
    p95_ms: float | None = None

    @property
    def rate(self) -> float:
        return (self.replies - self.failures) / self.seconds


def read_load(journeys: Sequence[WalkedJourney]) -> None:
    loaded = [journey for journey in journeys if journey.steps[0][-1].template.request.concurrency]
    for journey in each_journey("Loading", loaded):
        if probes := [probe for probe in journey.steps[0] if probe.is_usable]:
            _load(probes, probes[-1].template.request.concurrency or 1)


def try_load(journeys: Sequence[WalkedJourney]) -> None:
    """Some requests from a few users show a new lock or a blocked event loop. Only then are bursts measured."""
    for journey in each_journey("Trying a load on", [j for j in journeys if _suits_a_trial(j)]):
        (probes,) = journey.steps
        times_ms: list[list[float]] = [[], []]
        base, own = (
            asyncio.run(_burst(probe, _TRIAL_USERS, 0, _TRIAL_REQUESTS, own_ms))
            for probe, own_ms in zip(probes, times_ms, strict=True)
        )
        journey.screen(times_ms)
        ratio = probes[-1].conditions.rules.throughput_ratio * _slowdown(probes)  # type: ignore[attr-defined]
        # A base that cannot take a load, as behind a rate limit, has nothing to hold the change to.
        if not base.failures and (own.failures or base.rate > ratio * own.rate):
            _pursue(probes)


def _suits_a_trial(journey: WalkedJourney) -> bool:
    request = journey.steps[0][-1].template.request
    is_plain = not (journey.writes or journey.steps[1:] or request.concurrency or request.follow)
    has_answered = journey.is_thorough and all(probe.has_answered for probe in journey.steps[0])
    return is_plain and has_answered and _usual_ms(journey.steps[0][0]) < _SLOWEST_TRIED_MS


def _slowdown(probes: Sequence[Probe]) -> float:
    """What one user alone already sees, which other metrics judge."""
    cpu = probes[-1].conditions.judged(probes, "cpu_ms")
    base_ms, own_ms = map(_usual_ms, probes)
    return max(1, own_ms / (base_ms or 1), (cpu.after or 0) / (cpu.before or 1))


def _usual_ms(probe: Probe) -> float:
    return float(median(span.attributes[h.TOTAL_MS] or 0 for span in probe.fetcher.spans))


def _pursue(probes: Sequence[Probe]) -> None:
    """Nobody asked for this load, so it must fail at every look, or by rates that do not overlap."""
    conditions, bursts = probes[-1].conditions, {probe: list[Burst]() for probe in probes}

    def in_doubt(count: int) -> Sequence[Probe]:
        base, own = (probe.samples["throughput_rps"] for probe in probes)
        is_clear = count >= LOOKS[0] and min(base) > 2 * max(own)
        return [] if is_clear or conditions.judged(probes, "throughput_rps").verdict == "PASS" else probes

    for probe in in_turn(probes, _TRIAL_LOOKS, in_doubt):
        _measure(probe, _TRIAL_USERS, _SECONDS / 2, _TRIAL_REQUESTS, bursts[probe])


def _measure(probe: Probe, users: int, seconds: float, requests_each: int, bursts: list[Burst]) -> None:
    bursts.append(asyncio.run(_burst(probe, users, seconds, requests_each, [])))
    probe.samples["throughput_rps"].append(bursts[-1].rate)
    probe.facts |= {h.CONCURRENCY: users, h.BURSTS: msgspec.json.encode(bursts).decode()}


def _load(probes: Sequence[Probe], users: int) -> None:
    """The first burst of each side only warms up its pools and threads."""
    conditions, bursts = probes[-1].conditions, {probe: list[Burst]() for probe in probes}
    for probe in probes:
        asyncio.run(_burst(probe, users, 0, 2, []))

    def in_doubt(_: int) -> Sequence[Probe]:
        return probes if conditions.is_baseline or conditions.is_in_doubt(probes, "throughput_rps") else []

    for probe in in_turn(probes, LOOKS, in_doubt):
        _measure(probe, users, _SECONDS, _REQUESTS_EACH, bursts[probe])


class _Resolver(aiohttp.ThreadedResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if not is_localhost(host):
            return await super().resolve(host, port, family)
        return [
            ResolveResult(
                hostname=host, host=address, port=port, family=kind, proto=0, flags=socket.AI_NUMERICHOST
            )
            for address, kind in zip(ADDRESSES, (socket.AF_INET, socket.AF_INET6), strict=True)
        ]


async def _burst(probe: Probe, users: int, seconds: float, requests_each: int, all_ms: list[float]) -> Burst:
    """Adds each reply's time to `all_ms`, and a failure's as infinite.

    aiohttp and not httpx, which takes several times the CPU for a request and would be the bottleneck.
    """
    prepared, fetcher, timeout_s = probe.fetcher.prepared, probe.fetcher, probe.conditions.rules.timeout_s
    request, burst = prepared.request, Burst()
    headers = [*prepared.headers_for(prepared.url, False, prepared.cookies).multi_items()]
    headers.append(("traceparent", f"00-{fetcher.trace_id}-{fetcher.measurement_id}-00"))
    url = URL(str(prepared.url), encoded=True)

    async def problem_of_one() -> str | None:
        search = Search(request.expect)
        try:
            async with session.request(
                prepared.method, url, data=prepared.body, allow_redirects=False
            ) as reply:
                async for block in reply.content.iter_any():
                    search.feed(block)
        except TimeoutError:
            return f"timed out after {timeout_s:g} s"
        except aiohttp.ClientError as error:
            return f"no connection, or the reply broke off ({type(error).__name__})"
        return status_problem(reply.status, probe.status or request.status, request.usual_statuses) or (
            LACKS_EXPECT if search.lacking else None
        )

    async def user() -> None:
        while (sent := time.perf_counter()) - began < (
            seconds if burst.replies >= users * requests_each else _LONGEST_S
        ):
            problem = await problem_of_one()
            burst.replies += 1
            if problem:
                burst.failures, burst.problem = burst.failures + 1, burst.problem or problem
            all_ms.append(math.inf if problem else (time.perf_counter() - sent) * 1000)

    async with aiohttp.ClientSession(
        # Unasked, no connection stays open, since a server may take just one at a time.
        connector=aiohttp.TCPConnector(
            limit=0,
            ssl=prepared.tls_for(prepared.url),
            resolver=_Resolver(),
            force_close=not request.concurrency,
        ),
        headers=headers,
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=timeout_s),
        auto_decompress=bool(request.expect),
        trust_env=request.obeys_proxy,
    ) as session:
        began, cpu_before = time.perf_counter(), time.thread_time()
        await asyncio.gather(*(user() for _ in range(users)))
        burst.seconds, burst.cpu_s = (
            round(time.perf_counter() - began, 6),
            round(time.thread_time() - cpu_before, 6),
        )
    times = [ms for ms in all_ms if ms < math.inf]
    burst.p95_ms = round(sorted(times)[(len(times) * 95 - 1) // 100], 3) if times else None
    return burst
