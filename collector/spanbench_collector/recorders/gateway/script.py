"""Plays the model for one run, from a mode's `replies`. Nothing is sent onward."""

import asyncio
import re
import time
from collections.abc import Iterator, Sequence

from aiohttp import web
from yarl import URL

from spanbench_collector.formats.loose import Json, count, mapping, mappings, parsed, text
from spanbench_collector.formats.model_apis.addresses import shown_url
from spanbench_collector.formats.model_apis.observer import Exchange
from spanbench_collector.formats.model_apis.prompts import Block, blocks_of
from spanbench_collector.log.spans import compact, random_id
from spanbench_collector.recorders.serving.relay import BodyCopy, Observe, base_of
from spanbench_collector.recorders.serving.server import refusal
from spanbench_collector.runs.identity import tool_name
from spanbench_core.fields import closest
from spanbench_core.settings.modes import ScriptedReply
from .prefix_cache import PrefixCache, tokens_of
from .written_replies import WRITERS, PlayedTurn, stream_of

# An agent that finds its way past us then has no key to spend. One SDK would upload its traces with it.
ENVIRONMENT = {
    **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "scripted"),
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
_CLOCK = re.compile(r"(?<![\d.])(?:\d\d?:(\d\d):(\d\d)|([12]\d{9}))(?![.,]?\d)")
_QUARTER_S = 900  # Time zones differ by so much.
_JUST_NOW_S = 3


class Script:
    def __init__(self, replies: Sequence[ScriptedReply]) -> None:
        self.was_paused = False
        self._replies, self._played, self._cache = replies, 0, PrefixCache()
        self._problem: str | None = None
        self._histories: dict[
            str, list[Block]
        ] = {}  # By the id of a reply, which a request may continue from.

    def problem(self, has_ended_well: bool) -> str | None:
        """It stands even if the agent makes light of our refusal."""
        if self._problem or not has_ended_well or self._played == len(self._replies):
            return self._problem
        if not self._played:
            return (
                "the agent asked for none of the replies. It must obey OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
            )
        return f"the agent ended after {self._played} of the {len(self._replies)} replies"

    async def answer(
        self, upstream: URL, observe: Observe, request: web.BaseRequest, rest: str
    ) -> web.Response:
        """The exchange is observed as one with `upstream`, whose prices then apply."""
        start_ns, sent, path = (
            time.time_ns(),
            BodyCopy(request.headers.get("Content-Encoding", "")),
            rest.partition("?")[0],
        )
        async for chunk in request.content.iter_any():
            sent.add(chunk)
        given = mapping(parsed(body := sent.decoded() or b""))
        blocks, model = self._prompt(given), text(given.get("model")).lower()
        if path.endswith(("/count_tokens", "/input_tokens")):
            return web.json_response({"input_tokens": tokens_of((block.text for block in blocks), model)})
        ending = next((ending for ending in WRITERS if path.endswith(ending) and model), None)
        if not ending and request.method != "POST":  # Some agents list the models, and do without.
            return refusal(404, "a script plays only the model's replies.")
        if not ending:
            return self._refuse(f"the agent asks {shown_url(path)[-80:]}, which `replies` cannot play")
        if problem := self._obstacle(given):
            return self._refuse(problem)
        reply, self._played = self._replies[self._played], self._played + 1
        said = [
            *filter(None, [reply.text]),
            *(call.tool + compact(call.arguments) for call in reply.all_calls),
        ]
        read = self._cache.send(given, blocks, ending == "/messages")
        output_tokens = tokens_of(said, model) * (count(given.get("n")) or 1)  # Each choice is billed.
        whole, events = WRITERS[ending](PlayedTurn(random_id(), given, reply, read, output_tokens))
        if ending == "/responses":
            earlier = [block for block in blocks if block.part == "messages"]
            self._histories[whole["id"]] = earlier + [Block("messages", own) for own in said]
        if self._played < len(self._replies) and _tells_the_time(blocks):
            # A real model takes long enough for that clock to move on.
            self.was_paused = True
            await asyncio.sleep(1.01 - time.time() % 1)
        written = compact(whole).encode(errors="replace")
        url = base_of(upstream) + path
        observe(
            Exchange(random_id(), 0, "POST", url, start_ns, time.time_ns(), len(written), 200), body, written
        )
        if given.get("stream"):
            return web.Response(
                body=stream_of(events).encode(errors="replace"), content_type="text/event-stream"
            )
        return web.Response(body=written, content_type="application/json")

    def _prompt(self, request: Json) -> list[Block]:
        blocks, earlier = (
            blocks_of(request),
            self._histories.get(text(request.get("previous_response_id")), []),
        )
        start = sum(block.part != "messages" for block in blocks)
        return [*blocks[:start], *earlier, *blocks[start:]]

    def _obstacle(self, request: Json) -> str | None:
        if self._played == len(self._replies):
            return f"the agent asks for reply {self._played + 1}, and `replies` has only {self._played}"
        offered = list(_names(mappings(request.get("tools"))))
        for tool in (call.tool for call in self._replies[self._played].all_calls if call.tool not in offered):
            likely = closest(tool, offered)
            remedy = (
                f'Did you mean "{likely}"?' if likely else f"It offers: {', '.join(offered)[:300] or 'none'}"
            )
            return f'reply {self._played + 1} calls "{tool}", which the agent does not offer. {remedy}'
        return None

    def _refuse(self, problem: str) -> web.Response:
        self._problem = self._problem or problem
        return refusal(400, problem)


def _names(tools: list[Json]) -> Iterator[str]:
    for tool in tools:
        yield tool_name(tool)
        yield from _names(mappings(tool.get("tools")))  # Of a namespace.


def _tells_the_time(blocks: Sequence[Block]) -> bool:
    """To the second. A finer clock moves on by itself."""
    for minute, second, unix in (found for block in blocks for found in _CLOCK.findall(block.text)):
        age_s = (
            time.time() - int(unix) if unix else (time.time() - 60 * int(minute) - int(second)) % _QUARTER_S
        )
        if 0 <= age_s < _JUST_NOW_S:
            return True
    return False
