"""Real services on real drivers, which the gate traces from outside."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import pytest

from spanbench_collector.children import processes
from spanbench_collector.drivers.gate.exports import Exports
from spanbench_collector.drivers.gate.instrumentation import ATTACHED, attach
from spanbench_collector.drivers.gate.meters.work import work_of
from spanbench_collector.log.spans import Span, random_id
from support.product import ROOT

BIN, NODE_MODULES = ROOT / ".venv-service" / "bin", ROOT / "tests" / "node" / "node_modules"
FLASK = f"{BIN}/python -m flask --app flask_app run --port $PORT"

pytestmark = pytest.mark.skipif(
    not BIN.is_dir(), reason="`make test` installs the example services' packages"
)
needs_node = pytest.mark.skipif(not NODE_MODULES.is_dir(), reason="`make test` installs Express, given npm")


@pytest.fixture(autouse=True)
def apps(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(ROOT / ".attach_cache"))  # So that not every test installs.
    shutil.copytree(ROOT / "tests" / "service" / "plain", project, dirs_exist_ok=True)
    (project / "node_modules").symlink_to(NODE_MODULES)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return str(spare.getsockname()[1])


@pytest.fixture(scope="module")
def postgres():
    program = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))
    if not program:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        port, user = free_port(), "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def run(name, *words):
            command = [Path(program).with_name(name), "-D", folder, *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8")
        run("pg_ctl", "start", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")
        yield {"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "postgres", "PGDATABASE": "postgres"}
        run("pg_ctl", "stop", "--mode=immediate")


class Service:
    def __init__(self, exports, client):
        self.exports, self.client = exports, client

    def get(self, path, flags="01"):
        request = Span(path, random_id(32), random_id(), 0, 0, {})
        headers = {"traceparent": f"00-{request.trace_id}-{request.span_id}-{flags}"}
        return request, self.client.get(path, headers=headers).raise_for_status()

    def spans(self, *paths):
        """Each path has been asked before, as it has in a check."""
        for path in paths:
            self.get(path, "00")
        self.exports.listen()
        requests = [self.get(path)[0] for path in paths]
        found = self.exports.under(requests, time.monotonic())
        return {request.name: found.get(request.span_id, []) for request in requests}

    def work(self, *paths):
        return {path: counted(spans) for path, spans in self.spans(*paths).items()}


def counted(spans):
    return [
        (e["count"], e.get("system", e["operation"]), e.get("caller"))
        for e in work_of(spans)
        if e["kind"] != "other"
    ]


@contextlib.contextmanager
def serving(script, **more):
    port, command = free_port(), ["sh", "-c", script]
    with (
        Exports() as exports,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        given = os.environ | exports.environment() | {"PORT": port} | more
        child = subprocess.Popen(
            command, env=attach(given, command, Path.cwd(), Path.cwd())[0], start_new_session=True
        )
        try:
            while child.poll() is None:
                with contextlib.suppress(httpx.ConnectError):
                    client.get("/")
                    break
                time.sleep(0.05)
            yield Service(exports, client)
        finally:
            processes.end_tree(child)
            child.wait()


def thrice(system, file, mark):
    lines = Path(file).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith((f"# {mark}", f"// {mark}"))]
    return [(3, system, f"{file}:{number}")]


CALLS = [(3, "GET localhost/", None)]


def test_django_is_traced_in_forked_workers_and_while_it_streams():
    with serving(f"{BIN}/gunicorn --preload --workers 2 --bind 127.0.0.1:$PORT django_app:wsgi") as service:
        assert service.work("/books", "/stream") == {
            "/books": thrice("sqlite", "django_app.py", "books"),
            "/stream": thrice("sqlite", "django_app.py", "stream"),
        }


def test_django_is_traced_under_asgi_on_postgres(postgres):
    with serving(f"{BIN}/uvicorn django_app:asgi --port $PORT", **postgres) as service:
        assert service.work("/books") == {"/books": thrice("postgresql", "django_app.py", "books")}


def test_flask_is_traced_with_each_driver_and_client_but_not_its_background_thread(postgres):
    with serving(FLASK, POLL="1", OTEL_PROPAGATORS="absent", **postgres) as service:
        expected = {
            "/shortcut": thrice("sqlite", "flask_app.py", "shortcut"),
            "/cursor": thrice("sqlite", "flask_app.py", "cursor"),
            "/threads": thrice("sqlite", "flask_app.py", "shortcut"),
            "/psycopg2": thrice("postgresql", "flask_app.py", "psycopg2"),
            "/psycopg": thrice("postgresql", "flask_app.py", "psycopg"),
            "/calls": CALLS,
        }
        assert service.work(*expected) == expected
        assert (service.exports.notes, service.exports.sees_queries) == ([], True)


def test_fastapi_is_traced_with_each_driver_and_client(postgres):
    with serving(f"{BIN}/uvicorn fastapi_app:app --port $PORT", **postgres) as service:
        expected = {
            f"/{name}": thrice("postgresql", "fastapi_app.py", name)
            for name in ("asyncpg", "prepared", "psycopg")
        }
        expected |= {"/aiosqlite": thrice("sqlite", "fastapi_app.py", "aiosqlite"), "/calls": CALLS}
        assert service.work(*expected) == expected


def test_the_service_keeps_its_own_modules_and_only_sampled_requests_are_traced(project):
    (project / "sitecustomize.py").write_text("import os\nos.environ['CUSTOMIZED'] = 'yes'")
    with serving(FLASK, PYTHONPATH=str(project)) as service:
        assert service.work("/shortcut")["/shortcut"]
        (sampled, reply), (timed, _) = service.get("/"), service.get("/shortcut", "00")
        assert reply.json()["customized"] == "yes"
        assert not {"opentelemetry", "wrapt", "asgiref", "packaging"} & set(reply.json()["modules"])
        found = service.exports.under([sampled, timed], time.monotonic() - 6)
        assert list(found) == [sampled.span_id]


@pytest.mark.parametrize(
    "launcher", ["", f"{BIN}/opentelemetry-instrument"], ids=["in code", "by a launcher"]
)
def test_a_python_service_that_traces_itself_is_counted_once(project, launcher):
    shutil.copy(ROOT / "tests" / "service" / "shop" / "app.py", project)
    (project / "dist").mkdir()
    with serving(f"{launcher} {BIN}/python app.py") as service:
        spans = service.spans("/report")["/report"]
    assert sorted(span.scope == ATTACHED for span in spans if "db.statement" in span.attributes) == [
        False,
        True,
    ]
    assert [(count, caller.partition(":")[0]) for count, _, caller in counted(spans)] == [(1, "app.py")]


@needs_node
@pytest.mark.parametrize("own", ["", "--require ./express_tracing.cjs"])
def test_express_is_counted_once_whether_or_not_it_traces_itself(postgres, project, own):
    (project / "package.json").write_text('{"scripts": {"start": "node express_app.mjs"}}')
    start = "node express_app.mjs" if own else "npm start --no-update-notifier"
    with serving(start, NODE_OPTIONS=own, **postgres) as service:
        spans = service.spans("/pool", "/client", "/calls")
        assert service.get("/")[1].json() == ({"customized": "yes"} if own else {})
    assert {path: counted(found) for path, found in spans.items()} == {
        "/pool": thrice("postgresql", "express_app.mjs", "pool"),
        "/client": thrice("postgresql", "express_app.mjs", "client"),
        "/calls": CALLS,
    }
    assert sum("db.query.text" in span.attributes for span in spans["/pool"]) == (6 if own else 3)


@needs_node
def test_without_npm_the_service_runs_and_a_note_says_why(project, monkeypatch):
    node = shutil.which("node")
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    with serving(f"{node} express_app.mjs") as service:
        monkeypatch.setenv("PATH", str(project))
        service.exports.listen()
        assert service.get("/")[1].json() == {}
        assert service.exports.notes == [
            "tracing could not be attached: npm could not install OpenTelemetry into spanbench's cache folder"
            " (No such file or directory: npm)"
        ]
    assert not list((project / "cache" / "spanbench").iterdir())


@pytest.mark.parametrize(
    ("script", "more"),
    [(f"{BIN}/python -m http.server --bind 127.0.0.1 $PORT", {}), (FLASK, {"OTEL_SDK_DISABLED": "true"})],
)
def test_nothing_is_installed_for_another_kind_of_server_or_when_switched_off(
    project, monkeypatch, script, more
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    with serving(script, **more) as service:
        service.exports.listen()
        assert service.get("/")[1].content
        assert not service.exports.sees_queries
    assert not (project / "cache").exists()
