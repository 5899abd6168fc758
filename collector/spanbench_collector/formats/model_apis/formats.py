"""The API formats that we read, and the way from a body's bytes to one of them."""

import re
from urllib.parse import unquote

from spanbench_collector.formats.loose import mappings, parsed
from spanbench_collector.formats.sse import event_data, is_stream
from . import anthropic_messages, bedrock_converse, gemini, gemini_interactions, openai_chat, openai_responses
from .contract import ModelApi, ModelReply

_MODULES = openai_chat, openai_responses, anthropic_messages, gemini, gemini_interactions, bedrock_converse
FORMATS = tuple(module.FORMAT for module in _MODULES)
MODEL_PATHS = tuple(path for known in FORMATS for path in known.paths)

_MODEL_IN_URL = re.compile(r".*/models?/(.+)(?::\w+Content|/converse(?:-stream)?)")


def format_of(url: str) -> ModelApi | None:
    return next((known for known in FORMATS if url.endswith(known.paths)), None)


def model_in(url: str) -> str | None:
    found = _MODEL_IN_URL.fullmatch(url[-2000:])
    return unquote(found[1]) if found else None


def read_reply(api: ModelApi, body: bytes) -> ModelReply | None:
    """A reply, streamed or not, or as much of it as came. None when it is neither JSON nor events."""
    content = body.decode("utf-8-sig", errors="replace")
    # Gemini's stream is one JSON array unless events were asked for, and the hook sends Bedrock's as one.
    whole = list(map(parsed, event_data(content))) if is_stream(content) else parsed(content)
    if isinstance(whole, list):
        whole = api.assemble(mappings(whole))
    return api.read_reply(whole) if isinstance(whole, dict) else None
