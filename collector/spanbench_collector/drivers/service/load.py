"""Throughput: some users who each send a request as soon as the last is answered, in short bursts."""

import asyncio
import socket
import statistics
import time
from collections.abc import Sequence

import aiohttp
import msgspec
from aiohttp.abc import ResolveResult
from yarl import URL

from spanbench_collector.drivers.probe.fetch import LACKS_EXPECT, Search, status_problem
from spanbench_collector.drivers.probe.loopback import ADDRESSES, is_localhost
from spanbench_collector.drivers.probe.measurement import Measurement
from spanbench_core.vocabulary import http as h

BURSTS = 3
BURSTS_IN_DOUBT = 7
_SECONDS = 0.5
_REQUESTS_EACH = 10  # Or the last replies, while some users are already done, would weigh too much.
_LONGEST_S = 3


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


def is_enough(bursts: Sequence[Sequence[Burst]], stored_rate: float | None, ratio: float) -> bool:
    """More are taken while the rates are at least halfway to the limit apart."""
    rates = [statistics.median(burst.rate for burst in side) for side in bursts]
    rates += [stored_rate] if stored_rate else []
    is_close = len(rates) > 1 and max(rates) <= min(rates) * ratio**0.5
    return len(bursts[0]) >= (BURSTS if is_close else BURSTS_IN_DOUBT)


def measure_load(measurements: Sequence[Measurement], users: int, stored_rate: float | None) -> None:
    """The sides take turns. The first burst of each only warms up its pools and threads."""
    turns: list[tuple[Measurement, list[Burst]]] = [(measurement, []) for measurement in measurements]
    ratio = measurements[-1].occasion.rules.throughput_ratio
    for measurement in measurements:
        asyncio.run(_burst(measurement, users, 0, 2))
    while not turns[0][1] or not is_enough([bursts for _, bursts in turns], stored_rate, ratio):
        for measurement, bursts in turns:
            bursts.append(asyncio.run(_burst(measurement, users, _SECONDS, _REQUESTS_EACH)))
        turns.reverse()
    for measurement, bursts in turns:
        measurement.facts |= {h.CONCURRENCY: users, h.BURSTS: msgspec.json.encode(bursts).decode()}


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


async def _burst(measurement: Measurement, users: int, seconds: float, requests_each: int) -> Burst:
    """aiohttp and not httpx, which takes several times the CPU for a request and would be the bottleneck."""
    prepared, fetcher, timeout_s = (
        measurement.fetcher.prepared,
        measurement.fetcher,
        measurement.occasion.rules.timeout_s,
    )
    request, burst = prepared.request, Burst()
    times: list[float] = []
    headers = [*prepared.headers_for(prepared.url, False, prepared.cookies).multi_items()]
    headers.append(("traceparent", f"00-{fetcher.trace_id}-{fetcher.measurement_id}-00"))
    url = URL(str(prepared.url), encoded=True)

    async def problem_of_one() -> str | None:
        search = Search(request.expect or "")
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
        lacks = request.expect and not search.is_found
        return status_problem(reply.status, measurement.status) or (LACKS_EXPECT if lacks else None)

    async def user() -> None:
        while (sent := time.perf_counter()) - began < (
            seconds if burst.replies >= users * requests_each else _LONGEST_S
        ):
            problem = await problem_of_one()
            burst.replies += 1
            if problem:
                burst.failures, burst.problem = burst.failures + 1, burst.problem or problem
            else:
                times.append((time.perf_counter() - sent) * 1000)

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=prepared.tls_for(prepared.url), resolver=_Resolver()),
        headers=headers,
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=timeout_s),
        auto_decompress=request.expect is not None,
        trust_env=request.obeys_proxy,
    ) as session:
        began, cpu_before = time.perf_counter(), time.thread_time()
        await asyncio.gather(*(user() for _ in range(users)))
        burst.seconds, burst.cpu_s = (
            round(time.perf_counter() - began, 6),
            round(time.thread_time() - cpu_before, 6),
        )
    burst.p95_ms = round(sorted(times)[(len(times) * 95 - 1) // 100], 3) if times else None
    return burst
