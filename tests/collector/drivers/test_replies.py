"""How two sides' replies are compared, and what a step takes from one."""

import json
import random
import secrets
import time
import uuid
from base64 import b64encode, urlsafe_b64encode
from pathlib import Path
from string import ascii_letters, digits

import pytest

from spanbench_collector.drivers.captures import CaptureSource
from spanbench_collector.drivers.gate.meters.replies import differences
from spanbench_collector.drivers.gate.meters.shapes import shape
from spanbench_collector.drivers.gate.terms import Terms
from spanbench_collector.drivers.probe.noise import without_noise
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_core.errors import InputError
from spanbench_core.settings import read_settings
from spanbench_core.settings.service import Step

STORY = "The quick brown fox jumps over the lazy dog, and then it runs far away into the woods."
ORDER = {"id": 1, "story": STORY, "owner": {"name": "a"}, "tags": [{"n": 1}], "note": None}


def replies(*bodies, **headers):
    kind = "text/html" if isinstance(bodies[0], str) else "application/json"
    texts = [body if isinstance(body, str) else json.dumps(body) for body in (bodies * 2)[:2]]
    headers = {"content-type": kind} | {name.replace("_", "-"): text for name, text in headers.items()}
    return [shape(text.encode(), text, headers, without_noise) for text in texts]


def but(**fields):
    return {name: value for name, value in (ORDER | fields).items() if value is not ...}


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (ORDER, []),
        (dict(reversed(ORDER.items())), []),
        (but(id=1.0), []),
        (but(owner=...), [("gone", "$.owner")]),
        (but(tags=[{"m": 1}]), [("gone", "$.tags[*].n"), ("differs", "$.tags[*].m")]),
        (but(id="1"), [("type", "$.id")]),
        (but(owner=["a"]), [("type", "$.owner")]),
        (but(story=STORY[:50] + "…"), [("cut", "$.story")]),
        (but(story=""), [("cut", "$.story")]),
        (but(story=STORY[:75]), [("differs", "$.story")]),
        (but(story="Something else."), [("differs", "$.story")]),
        (but(owner=None), [("differs", "$.owner")]),
        (but(tags=[]), [("differs", "$.tags")]),
        (but(note=...), [("differs", "$.note")]),
        (but(note="now known"), [("differs", "$.note")]),
        (but(id=2), [("differs", "$.id")]),
        (but(id=True), [("type", "$.id")]),
        (but(more={"a": 1}), [("differs", "$.more")]),
        ([ORDER], [("type", "$")]),
        (but(owner=None, errors=[{"message": "no"}]), [("differs", "$.owner"), ("error", "$.errors")]),
        (but(errors=[]), [("differs", "$.errors")]),
    ],
)
def test_a_loss_is_told_from_another_difference(now, expected):
    assert list(differences(replies(ORDER), replies(now))) == expected


def test_what_varies_in_the_base_is_noise_but_can_still_be_lost():
    base = replies({"hits": 1, "rows": [{"a": 1}]}, {"hits": 2, "rows": [{"a": 1}, {"a": 2}]})
    assert list(differences(base, replies({"hits": 9, "rows": [{"a": 7}]}))) == []
    assert list(differences(base, replies({"rows": [{}]}))) == [("gone", "$.hits"), ("gone", "$.rows[*].a")]


def test_a_field_is_lost_however_it_is_spelt_and_from_most_items():
    names = ["address_line_1", "hydra:totalItems", "First Name", "2fa", "a.b"]
    assert sorted(differences(replies(dict.fromkeys(names, 1)), replies({}))) == sorted(
        ("gone", f"$.{n}") for n in names
    )
    items = [{"price": 1}] * 20
    assert list(differences(replies(items), replies(items[:1] + [{}] * 19))) == [("gone", "$[*].price")]
    assert list(differences(replies(items), replies([*items[1:], {}]))) == [("differs", "$[*].price")]


def test_a_stale_reply_differs_and_one_that_fails_only_with_gzip_is_a_loss():
    fresh = [shape for n in range(4) for shape in replies({"id": n})[:1]]
    assert list(differences(fresh, fresh)) == []
    assert list(differences(fresh, fresh[:1] * 4)) == [("differs", "$.id")]
    assert list(differences(fresh, [])) == [("refused", "Accept-Encoding")]


def test_a_list_in_another_order_differs():
    assert list(differences(replies([{"n": 1}, {"n": 2}]), replies([{"n": 2}, {"n": 1}]))) == [
        ("differs", "$[*].n")
    ]


def test_a_key_that_is_data_is_in_no_path():
    base, head = ({"ann@example.org": {"n": n}, str(uuid.uuid4()): {"n": n}, "17": {"n": n}} for n in (1, 2))
    assert list(differences(replies(base), replies(head))) == [("differs", "$.*.n")]


def test_a_page_is_compared_by_its_words_and_cut_only_in_what_a_reader_sees():
    def page(hits, story=STORY, script="var a = 1;" * 50):
        return (
            f"<html><script>{script}</script><p>{story}</p><i>{hits}</i><b>{secrets.token_hex(16)}</b></html>"
        )

    base = replies(page(1), page(2))
    assert list(differences(base, replies(page(3), page(4)))) == []
    assert list(differences(base, replies(page(3, script=""), page(4, script="")))) == [("differs", "$")]
    assert list(differences(base, replies(page(3, STORY[:40]), page(4, STORY[:40])))) == [("cut", "$")]


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ({"content_encoding": "gzip"}, {}, [("uncompressed", "Content-Encoding")]),
        ({}, {"content_encoding": "gzip", "cache_control": "max-age=9", "etag": "a"}, []),
        ({"etag": "a"}, {"etag": "b"}, []),
        ({"etag": "a"}, {}, [("header_gone", "ETag")]),
        ({"cache_control": "no-store"}, {}, [("header_gone", "Cache-Control")]),
        ({"cache_control": "max-age=60"}, {"cache_control": "max-age=0"}, [("uncached", "Cache-Control")]),
        ({"cache_control": "no-cache"}, {"cache_control": "No-Store"}, [("uncached", "Cache-Control")]),
        (
            {"cache_control": "max-age=60"},
            {"cache_control": "max-age=5"},
            [("differs", "the header Cache-Control")],
        ),
        ({"location": "/orders"}, {"location": "/login"}, [("differs", "the header Location")]),
    ],
)
def test_headers_that_a_client_relies_on(before, now, expected):
    assert list(differences(replies(ORDER, **before), replies(ORDER, **now))) == expected


def test_times_ids_and_tokens_are_noise_and_names_are_not():
    chance = random.Random(1)

    def made_up():
        second, key = chance.randrange(60), uuid.UUID(int=chance.getrandbits(128))
        jwt = ".".join(
            urlsafe_b64encode(b'{"a' + chance.randbytes(n)).decode().rstrip("=") for n in (9, 20, 32)
        )
        return (
            f"{time.gmtime().tm_year}-01-31T09:00:{second:02}.{chance.randrange(999)}Z, "
            f"Sat, 31 Jan 2026 09:00:{second:02} GMT, {second} seconds ago, {int(time.time()) + second}, "
            f"{b64encode(chance.randbytes(32)).decode()}, {key} row-{key} {key.hex} {jwt} "
            f"{''.join(chance.choices(ascii_letters + digits, k=32))}"
        )

    assert len({without_noise(made_up()) for _ in range(300)}) == 1
    kept = (
        "getCustomerOrderHistory internationalization order-2026-spring-sale 2026-01-31 12345 3.14159 v1.2.3"
        " 1988-05-01T09:00:00Z 2125550123 12345678 deadline"
    )
    assert without_noise(kept) == kept


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("order.id", 7),
        ("order.lines[?n > `1`].n | [0]", 2),
        ("order.zero", 0),
        ("order.missing", None),
        ("order.lines[?n > `5`]", None),
        ("length(order.id)", None),
        ("Header: Location", "/a"),
        ("cookie:XSRF", "a=b"),
        ('regex:"id": (\\d+)', "7"),
        ("regex:nothing", None),
    ],
)
def test_a_capture(expression, found):
    text = json.dumps({"order": {"id": 7, "zero": 0, "lines": [{"n": 1}, {"n": 2}]}})
    assert CaptureSource(text, {"location": "/a"}, {"XSRF": "a%3Db"}).find(expression) == found


def terms_of(text):
    Path("spanbench.toml").write_text(f'[service]\nstart = ["x"]\n{text}')
    terms = Terms(read_settings(Path("spanbench.toml")), Path("spanbench.toml"), Path.cwd())
    terms.refuse_if_unusable()
    return terms


@pytest.mark.parametrize(
    ("step", "path", "body"),
    [
        (Step(path="/a/{text}?q={text}&{other}"), "/a/%40a%2Fb%20%22%26?q=%40a%2Fb%20%22%26&{other}", None),
        (Step(path="{at}"), "/b?c=1", None),
        (Step(path="/", json={"n": "{n}", "s": ["n{n}", "{text}"]}), "/", b'{"n":7,"s":["n7","@a/b \\"&"]}'),
        (Step(path="/", data="a={text}"), "/", b"a=%40a%2Fb+%22%26"),
        (Step(path="/", data='"{text}"', headers={"Content-Type": "application/json"}), "/", b'"@a/b \\"&"'),
        (Step(path="/", data="{text}", headers={"Content-Type": "text/plain"}), "/", b'@a/b "&'),
    ],
)
def test_a_captured_value_stays_a_value_wherever_it_goes(step, path, body):
    values = {"text": '@a/b "&', "n": 7, "at": "http://elsewhere.example/b?c=1", "key": None}
    request = terms_of('routes = [{ path = "/" }]').request(step, "http://localhost", {"A": "{key}"}, values)
    assert isinstance(request, Request) and (request.url, Prepared(request).body) == (
        f"http://localhost{path}",
        body,
    )
    assert not [line for line in request.headers if line.startswith("A:")]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (
            '{ path = "/", capture = { id = "order..id" } }',
            'id = "order..id" cannot be read. Write a JMESPath',
        ),
        ('{ path = "/", capture = { id = "regex:(" } }', "Correct the pattern"),
        ('{ path = "/", capture = { "a-b" = "id" } }', 'cannot be named "a-b"'),
        (
            '{ path = "/{id}" }, { path = "/", capture = { id = "id" } }',
            "not by the login or an earlier step",
        ),
        ('{ path = "/", concurrency = 2 }', "a journey has one user"),
    ],
)
def test_a_journey_that_cannot_work_is_refused_before_anything_is_built(steps, words):
    with pytest.raises(InputError) as refusal:
        terms_of(f'journeys = [{{ name = "j", steps = [{steps}] }}]')
    assert words in str(refusal.value)


def test_a_step_that_comes_twice_has_two_names():
    terms = terms_of('journeys = [{ name = "cart", steps = [{ path = "/" }, { path = "/" }] }]')
    assert terms.names == ["cart: GET /", "cart: GET / (2)"]
