import gc
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import pytest
import structlog
import trustme
from hypothesis import HealthCheck, settings

import sselog
from support import NO_SHARED_DATA
from support.servers import scripted_server

MOST_WORKERS = 8  # Each takes half a gigabyte, and ten seconds to import the tests.
SLOW_TO_COMPILE = (["anthropic"], ["google.genai", "openai"], ["pandas", "playwright.sync_api"])

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which the tests' processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--list-needing-shared",
        type=Path,
        metavar="FILE",
        help="write the tests that skipped for want of ../shared to FILE, for `pytest @FILE`",
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a process, a page or the disk."""
    return min(usable_cores() + 1, MOST_WORKERS)


def usable_cores():
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking, again and again, through the imported SDKs."""
    gc.disable()
    try:
        compile_own_share()
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


def compile_own_share():
    """In a new environment, all workers would compile the same libraries at the same time."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw-1").removeprefix("gw"))
    if 0 <= worker < len(SLOW_TO_COMPILE):
        for name in SLOW_TO_COMPILE[worker]:
            import_module(name)


def pytest_terminal_summary(terminalreporter, config):
    if listing := config.getoption("--list-needing-shared"):
        # Without their parameters, which may come from the data.
        tests = {
            report.nodeid.partition("[")[0]
            for report in terminalreporter.stats.get("skipped", ())
            if NO_SHARED_DATA in str(report.longrepr)
        }
        listing.write_text("".join(f"{test}\n" for test in sorted(tests)))


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    """In the place of the system's certificates, which each new client would take long to load."""
    path = tmp_path_factory.mktemp("tls") / "authority.pem"
    trustme.CA().cert_pem.write_to_path(path)
    return str(path)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, one_authority):
    """No test sees the developer's settings or log, or another test's structlog set-up."""
    for name in list(os.environ):
        # readline exports COLUMNS, which a parallel run's workers then inherit.
        if name.startswith(("SSELOG_", "COLUMNS")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # tests start many Pythons
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.setenv("SSL_CERT_FILE", one_authority)
    monkeypatch.chdir(tmp_path)
    yield
    structlog.reset_defaults()
    structlog.contextvars.clear_contextvars()


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "logs" / "sse_lines.jsonl"


@pytest.fixture
def rec(log_path):
    with sselog.install(log_path, ver="test.1") as recorder:
        yield recorder


@pytest.fixture
def server():
    with scripted_server() as running:
        yield running
