"""Writes a service's routes into the settings, from its OpenAPI description."""

import re
import tomllib
from pathlib import Path

import httpx

from spanbench_collector.drivers.probe.fetch import Fetcher
from spanbench_collector.drivers.probe.loopback import is_loopback
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.urls import parse_url, shown_url
from spanbench_collector.formats.openapi import Operation, read_operations
from spanbench_collector.formats.openapi.documents import MAX_CHARS
from spanbench_collector.log.spans import random_id
from spanbench_core.errors import InputError, printable
from spanbench_core.reading import append_lines, decode, read_text
from spanbench_core.settings import FILE_NAME, read_settings, settings_file
from spanbench_core.settings.service import MAX_ROUTES
from spanbench_core.vocabulary import http as h
from .toml_text import WrittenEntries, inline

_SERVICE = """
[{prefix}service]
# For `spanbench check --base main`, give `start`, and no `url`.
# start = ["uvicorn", "app:app", "--port", "{{port}}"]
{url}"""
_LOGIN = "# It needs a login: give the service `login` or `headers`."


def write_routes(source: str, folder: Path) -> WrittenEntries:
    """Adds to the settings that exist, and leaves out the routes that they have, also as comments."""
    is_url = re.match(r"https?://|localhost[:/]|[\d.]+:\d", source, re.I) is not None
    if is_url:
        operations = read_operations(_download(source), shown_url(source))
    else:
        operations = read_operations(read_text(Path(source)), source, Path(source))
    found = settings_file(folder.resolve())
    file = folder / (found.name if found and found.parent == folder.resolve() else FILE_NAME)
    before, service = (read_text(file), read_settings(file).service) if file.exists() else ("", None)
    prefix = "tool.spanbench." if "spanbench" in tomllib.loads(before).get("tool", {}) else ""
    lines, routes = [], service.routes if service else []
    if service is None:
        own = '# url = "http://localhost:8000"'
        # A gate must not start to load someone's real site by default.
        if is_url and is_loopback((url := parse_url(source)).host):
            own = f'url = "{url.scheme}://{url.netloc.decode()}"'
        lines.append(_SERVICE.format(prefix=prefix, url=own))
    known, active, commented = {(route.verb, route.path) for route in routes}, 0, 0
    for operation in operations:
        entry = _entry(operation, prefix)
        comment = "".join(f"# {line}\n" for line in entry)
        if (operation.method, operation.path) in known or f"{comment}\n" in f"{before}\n":
            continue
        known.add((operation.method, operation.path))
        is_full = len(routes) + active >= MAX_ROUTES
        doubt = operation.doubt or (f"a service has at most {MAX_ROUTES} routes" if is_full else None)
        lines += ["", _LOGIN] if operation.needs_login else [""]
        lines += [f"# Left out, as {printable(doubt)}.", comment.rstrip()] if doubt else entry
        active, commented = active + (not doubt), commented + bool(doubt)
    try:
        tomllib.loads("\n".join([before, *lines]))
    except ValueError:
        raise InputError(
            f"{file}: its routes are an inline list, which cannot be added to. Write each as [[service.routes]]."
        ) from None
    folder.mkdir(parents=True, exist_ok=True)
    append_lines(file, lines)
    return WrittenEntries(file, active, commented, bool(service and service.start))


def _entry(operation: Operation, prefix: str) -> list[str]:
    method = None if operation.method == "GET" else operation.method
    values = {"path": operation.path, "method": method, "json": operation.json}
    lines = (f"{key} = {inline(value)}" for key, value in values.items() if value is not None)
    # ${NAME} would send a variable of the user's environment.
    return [f"[[{prefix}service.routes]]", *(line.replace("${", "$ {") for line in lines)]


def _download(url: str) -> str:
    body = bytearray()

    def read(response: httpx.Response) -> None:
        for block in response.iter_bytes():
            body.extend(block)
            if len(body) > MAX_CHARS:
                return

    reply = Fetcher(Prepared(Request(url, follow=True)), 30, random_id(32)).fetch("setup", read=read)
    if reply.failed:
        problem = reply.span.attributes[h.PROBLEM]
        raise InputError(f"{shown_url(url)}: {problem}. Start the server, or give the file.")
    return decode(bytes(body))
