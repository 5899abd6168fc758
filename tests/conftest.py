import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

from support.product import ROOT, SHARED_DATA, LogBuilder

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Under nohup, or in the background of a script, it is ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test works in an empty folder, with its own home and none of the user's variables."""
    for name in list(os.environ):
        if name.startswith(
            (
                "SPANBENCH_",
                "FORGE_",
                "OTEL_",
                "GIT_",
                "XDG_",
                "CLAUDE_",
                "CODEX_",
                "GEMINI_",
                "COPILOT_",
                "PI_",
                "OPENCODE_",
            )
        ):
            monkeypatch.delenv(name)
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setenv("SPANBENCH_STORE", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def store(tmp_path):
    """The store that commands and the API use in this test."""
    from spanbench_core.store import Store

    return Store(tmp_path / "store")


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the recorded third-party runs are not beside this checkout")
    return SHARED_DATA


@pytest.fixture
def log(store):
    return LogBuilder(store)


@pytest.fixture
def old_store(store):
    """A copy of a store and brain that version 0.1.0 wrote, with runs and HTTP measurements."""
    shutil.copytree(ROOT / "tests" / "data" / "store-v1", store.root)
    return store
