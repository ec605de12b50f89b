"""Fixtures for every test under tests/. tests/support/README.md describes them."""

import itertools
import signal
import threading

import pytest

from support import Lab, schedule, scratch

LAB = pytest.StashKey[Lab]()

# A shell starts a background job with SIGINT ignored, and nohup with SIGHUP.
# The programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="run the first of each N tests of a file")


def pytest_configure():
    scratch.use_memory()


def pytest_xdist_make_scheduler(config, log):
    return schedule.OneByOne(config, log)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    files = itertools.groupby(items, lambda item: item.path)
    items[:] = [item for _, own in files for item in list(own)[::config.getoption("every")]]


@pytest.fixture(scope="session")
def shared_postgres():
    """One server per worker, for tests that leave the server itself alone."""
    with Lab() as owner:
        yield owner.postgres(settings={"full_page_writes": "off", "wal_init_zero": "off", "wal_keep_size": 0})


@pytest.fixture
def lab(request):
    """Starts servers and processes for one test, and ends them afterwards."""
    with Lab(shared_postgres=lambda: request.getfixturevalue("shared_postgres")) as owner:
        request.node.stash[LAB] = owner
        yield owner


@pytest.fixture
def env(lab):
    """A fresh, migrated database and a fresh nats-server."""
    return lab.env()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    """Fail a test that hangs, with a traceback that shows where."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    marker = item.get_closest_marker("deadline")
    seconds = marker.args[0] if marker else 300
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown" and LAB in item.stash:
        report.sections.extend(item.stash[LAB].log_tails())
