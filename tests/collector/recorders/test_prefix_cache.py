"""Each provider's rules for its cache, worked by hand. A block here is 1,030 of Claude's tokens, or 754 of GPT's."""

import pytest

from spanbench_collector.formats.model_apis.prompts import Prefix, blocks_of
from spanbench_collector.recorders.gateway.prefix_cache import PrefixCache

MARK, HOUR = {"cache_control": {"type": "ephemeral"}}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}


def request(model, letters, marks=(), **more):
    """The first letter is the system prompt."""
    blocks = [
        {"type": "text", "text": letter * 3000, **dict(marks).get(n, {})} for n, letter in enumerate(letters)
    ]
    messages = [{"role": "user" if n else "system", "content": [block]} for n, block in enumerate(blocks)]
    return {"model": model, "messages": messages, **more}


def sonnet(letters, marks=(), **more):
    return request("claude-sonnet-4-5", letters, marks, **more)


@pytest.mark.parametrize(
    ("first", "second", "tokens"),
    [
        (sonnet("ab"), sonnet("abc"), (3090, 0, 0, 0)),
        (sonnet("ab", **MARK), sonnet("abc", **MARK), (3090, 2060, 1030, 0)),
        (sonnet("ab", {0: MARK}), sonnet("axc", {0: MARK}), (3090, 1030, 0, 0)),
        (sonnet("ab", **MARK), sonnet("axc", **MARK), (3090, 0, 3090, 0)),  # Nothing was written after "a".
        (sonnet("x"), sonnet("abc", {0: HOUR}, **MARK), (3090, 0, 3090, 1030)),
        (sonnet("a", **MARK), sonnet("a" + "b" * 19, **MARK), (20600, 1030, 19570, 0)),
        (sonnet("a", **MARK), sonnet("a" + "b" * 20, **MARK), (21630, 0, 21630, 0)),
        (
            sonnet("ab", {0: MARK}, **MARK),
            sonnet("ab", tool_choice={"type": "any"}, **MARK),
            (2060, 1030, 1030, 0),
        ),
        (sonnet("ab", **MARK), request("claude-sonnet-4-6", "ab", **MARK), (2060, 0, 2060, 0)),
        (
            request("claude-haiku-4-5", "ab", **MARK),
            request("claude-haiku-4-5", "abc", **MARK),
            (3090, 0, 0, 0),
        ),
        (request("gpt-5", "ab"), request("gpt-5", "abc"), (2262, 1408, 0, 0)),
        (request("gpt-5", "ab"), request("gpt-5", "axc"), (2262, 0, 0, 0)),  # What they share is under 1,024.
        (request("gpt-5", "abc"), request("gpt-5", "abx"), (2262, 1408, 0, 0)),
        (request("gpt-5.6", "abc"), request("gpt-5.6", "abx"), (2262, 0, 2262, 0)),
        (request("gpt-5.6", "ab"), request("gpt-5.6", "abc"), (2262, 1508, 754, 0)),
        (request("gpt-5.6", "ab"), request("gpt-5.6", "abc", **EXPLICIT), (2262, 0, 0, 0)),
    ],
)
def test_what_a_second_request_reads_and_writes(first, second, tokens):
    cache = PrefixCache()
    assert [cache.send(own, blocks_of(own), False) for own in (first, second)][1] == tokens


@pytest.mark.parametrize(
    ("later", "place"),
    [
        (
            {
                "input": [
                    {"role": "user", "content": "Hi"},
                    {"type": "function_call", "name": "a", "arguments": "{}"},
                ]
            },
            None,
        ),
        ({"instructions": "Now: 2"}, ("system", 6)),
        ({"tools": [{"name": "b"}, {"name": "a"}]}, ("tools", 10)),
        ({"tools": [{"name": "a"}, {"name": "b", **MARK}, {"name": "c", "defer_loading": True}]}, None),
        ({"input": "Ho"}, ("messages", 1)),
        ({"input": "Ho", "previous_response_id": "r"}, None),
    ],
)
def test_where_a_request_no_longer_begins_as_the_last(later, place):
    first = {"instructions": "Now: 1", "tools": [{"name": "a"}, {"name": "b"}], "input": "Hi"}
    assert Prefix.of(first).broken_by(Prefix.of(first | later)) == place


def test_a_documents_text_counts_and_an_images_bytes_do_not():
    sources = {
        "document": {"type": "text", "data": "a" * 900},
        "image": {"type": "base64", "data": "a" * 500},
    }
    content = [{"type": kind, "source": source} for kind, source in sources.items()]
    assert [len(block.text) for block in blocks_of({"messages": [{"role": "user", "content": content}]})] == [
        900,
        0,
    ]
