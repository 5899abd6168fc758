"""Gives each provider's base URL a stand-in on one of our servers, which forwards there and nowhere else."""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web
from yarl import URL

from spanbench_collector.recorders.serving.relay import Observe, Relay, base_of, upstream_url
from spanbench_collector.recorders.serving.server import (
    Handler,
    HttpServer,
    is_from_a_page,
    is_loopback,
    refusal,
)
from spanbench_core.errors import InputError
from .script import ENVIRONMENT, Script

# Each variable's path here, and where its SDKs go when it is not set.
_VARIABLES = {
    "OPENAI_BASE_URL": ("openai", "https://api.openai.com/v1"),
    "ANTHROPIC_BASE_URL": ("anthropic", "https://api.anthropic.com"),
    "GOOGLE_GEMINI_BASE_URL": ("gemini", "https://generativelanguage.googleapis.com"),
    "OPENAI_API_BASE": ("openai-base", ""),  # LangChain and LiteLLM prefer it where it is set.
}


def base_urls(environ: Mapping[str, str]) -> list[str]:
    """Those that are set, as requests to them begin."""
    bases = []
    for name in _VARIABLES:
        with contextlib.suppress(InputError):
            bases.append(base_of(upstream_url(environ.get(name, ""), name)))
    return bases


def upstreams(environ: Mapping[str, str]) -> dict[str, URL]:
    """Where each variable points now. Raises InputError."""
    given = {name: environ.get(name, "").strip() or usual for name, (_, usual) in _VARIABLES.items()}
    return {name: upstream_url(url, name) for name, url in given.items() if url}


class Gateway:
    """`environment` leads a program to it. Only those who know `prefix` are served."""

    def __init__(
        self,
        server: HttpServer,
        prefix: str,
        environ: Mapping[str, str],
        observe: Observe,
        lose: Callable[[str], object],
        script: Script | None = None,
    ) -> None:
        self.environment: dict[str, str] = dict(ENVIRONMENT) if script else {}
        self._relays: list[Relay] = []
        for name, upstream in upstreams(environ).items():
            if is_loopback(upstream.host or "") and upstream.port == URL(server.url).port:
                raise InputError(f"{name} points at this gateway itself. Set it to the model's own URL here.")
            path = f"{prefix}/{_VARIABLES[name][0]}"
            if script:
                answer = functools.partial(
                    script.answer, upstream, lambda *seen: server.worker.submit(observe, *seen)
                )
                server.mounts[path] = _handler(answer, path, upstream)
            else:
                self._relays.append(relay := Relay(server, path, upstream, observe, lose))
                server.mounts[path] = _handler(relay.forward, path, upstream)
            self.environment[name] = server.url + path

    @property
    def is_busy(self) -> bool:
        return any(relay.in_flight for relay in self._relays)


def _handler(
    answer: Callable[[web.BaseRequest, str], Awaitable[web.StreamResponse]], path: str, upstream: URL
) -> Handler:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if is_from_a_page(request):
            return refusal(403, "requests from web pages are not passed on.")
        return await answer(request, upstream_path(upstream, request.raw_path.removeprefix(path)))

    return handle


def upstream_path(upstream: URL, rest: str) -> str:
    """Vercel's SDK adds /v1 to Anthropic's own address, and cannot tell that ours stands for it."""
    is_bare = str(upstream).rstrip("/") == _VARIABLES["ANTHROPIC_BASE_URL"][1]
    return f"/v1{rest}" if is_bare and rest.startswith("/messages") else rest
