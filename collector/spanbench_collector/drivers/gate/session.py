"""One user of a side's server: the login, its cookies, and what it captured."""

from dataclasses import replace
from typing import Any

from spanbench_collector.drivers.captures import CaptureSource, Values, as_text, found_nothing, lacking
from spanbench_collector.drivers.probe.fetch import Fetcher, Reply
from spanbench_collector.drivers.probe.loopback import cookie_jar
from spanbench_collector.drivers.probe.request import Prepared
from spanbench_collector.log.spans import random_id
from spanbench_core.errors import InputError
from spanbench_core.settings.service import Login
from spanbench_core.vocabulary import http as h
from .failure import ServiceFailed
from .server import ServiceSide
from .terms import Terms

_TOKEN = "_bearer"  # The name under which `bearer` is captured.


class Session:
    def __init__(self, side: ServiceSide, terms: Terms, values: Values) -> None:
        """`terms` have its login and its headers."""
        self.side, self.terms = side, terms
        self.values, self.cookies = dict(values), cookie_jar()
        self.problem: str | None = None  # Why it could not log in.

    def headers_with(self, given: dict[str, str]) -> dict[str, str]:
        return ({"Authorization": f"Bearer {{{_TOKEN}}}"} if self.values.get(_TOKEN) else {}) | given

    def log_in(self) -> None:
        steps, failure = self.terms.service.login, f"the login to {self.side.checkout.name} failed"
        for number, step in enumerate(steps, 1):
            where = failure + f" at step {number}" * bool(steps[1:])
            try:
                reply = self._send(step)
            except InputError as error:
                raise ServiceFailed(f"{where}: {error}".rstrip(".")) from None
            self.capture(step.capture, reply, self.values)
            if reply.failed:
                self.side.check_alive()
                raise ServiceFailed(f"{where}: {reply.span.attributes[h.PROBLEM]}", excerpt=reply.excerpt)
            if step.bearer and not self._take_token(reply, step.bearer):
                raise ServiceFailed(f'{where}: its reply is not JSON with a token in "{step.bearer}"')
        if steps and not (self.cookies or any(step.bearer or step.capture for step in steps)):
            advice = "If it replies with a token, name that field in `bearer` or `capture`"
            raise ServiceFailed(f"{failure}: it set no cookie. {advice}")

    def renew(self) -> None:
        """It may have ended with its server. A login that signs up works only once, and then the old one stays."""
        values, cookies = self.values, [*self.cookies.jar]
        self.values = dict.fromkeys(values) | {"unique": values["unique"]}
        self.cookies.clear()
        try:
            self.log_in()
        except ServiceFailed:
            self.values = values
            self.cookies.clear()
            for cookie in cookies:
                self.cookies.jar.set_cookie(cookie)

    def capture(self, expressions: dict[str, str], reply: Reply, values: dict[str, Any]) -> None:
        """A capture that finds nothing fails the reply."""
        values |= dict.fromkeys(expressions)
        if reply.failed or not expressions:
            return
        cookies = {cookie.name: cookie.value or "" for cookie in self.cookies.jar}
        source = CaptureSource(reply.text, reply.headers, cookies)
        for name, expression in expressions.items():
            values[name] = source.find(expression)
            if values[name] is not None:
                self.side.commands.secrets[as_text(values[name])] = name
            elif not reply.failed:
                reply.fail("expect", found_nothing(name, expression))
                reply.quote(reply.text)

    def _send(self, step: Login) -> Reply:
        if name := lacking(step.template, self.values):
            raise InputError(f"no earlier step captures {{{name}}}")
        headers = self.headers_with(self.terms.service.headers)
        request = replace(self.terms.request(step, self.side.url, headers, self.values), follow=True)
        fetcher = Fetcher(Prepared(request, self.cookies), self.terms.rules().timeout_s, random_id(32))
        return fetcher.fetch("setup", keep=True)

    def _take_token(self, reply: Reply, field: str) -> bool:
        value = CaptureSource(reply.text).document
        for key in [field] if isinstance(value, dict) and field in value else field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if not (isinstance(value, str) and value and value.isascii() and value.isprintable()):
            return False
        self.values[_TOKEN], self.side.commands.secrets[value] = value, "token"
        return True
