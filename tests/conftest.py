import os
import shutil
import signal
import time

import pytest
from hypothesis import HealthCheck, settings

from support.product import ROOT, SHARED_DATA, LogBuilder, move_into

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Under nohup, or in the background of a script, it is ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

TIME_LIMIT_S = 300
DEADLINE = float(os.environ.get("TEST_DEADLINE", "inf"))  # In seconds since 1970.
_HAS_FIRST_CASE = set()


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes so long that it should start first")
    config.addinivalue_line(
        "markers", "thorough: is costly, so it runs after the others, and only until TEST_DEADLINE"
    )
    config.addinivalue_line("markers", "thorough_cases: all its cases but the first are thorough")


@pytest.hookimpl(tryfirst=True, specname="pytest_runtest_setup")
def pytest_skip_past_the_deadline(item):
    if time.time() > DEADLINE and item.get_closest_marker("thorough"):
        pytest.skip("this machine ran out of time before TEST_DEADLINE")


def pytest_itemcollected(item):
    if item.get_closest_marker("thorough_cases"):
        if item.function in _HAS_FIRST_CASE:
            item.add_marker("thorough")
        _HAS_FIRST_CASE.add(item.function)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, which takes the place of a test that sleeps."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Each worker is dealt one stretch of the list, so the long tests go to the starts of those."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    long, total = [item for item in items if item.get_closest_marker("long")], len(items)
    items[:] = [item for item in items if item not in long]
    for worker in range(workers):
        start = worker * total // workers
        items[start:start] = long[worker::workers]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that hangs fails where it stands. The alarm repeats, in case its cleaning up hangs too."""
    if not hasattr(signal, "SIGALRM"):
        return (yield)
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {TIME_LIMIT_S} s"))
    signal.setitimer(signal.ITIMER_REAL, TIME_LIMIT_S, 10)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test works in an empty folder, with its own home and none of the user's variables."""
    return move_into(tmp_path, monkeypatch)


@pytest.fixture
def store(tmp_path):
    """The store that commands and the API use in this test."""
    from spanbench_core.store import Store

    return Store(tmp_path / "store")


@pytest.fixture
def quick_start(monkeypatch):
    """For tests whose Python processes import a large SDK."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "support" / "quick_start"), prepend=os.pathsep)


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
