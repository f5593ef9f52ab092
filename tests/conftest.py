import contextlib
import gc
import os
import signal
import ssl
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from crawler.analysis import pool
from practice import server
from practice.loopback import free_port, nth_address
from practice.manuals import POSTGRESQL, PYTHON
from practice.nginx import nginx
from practice.web import Shape
from tests.support.nameserver import Nameserver
from tests.support.needs import need_manual, need_program
from tests.support.product import Opic
from tests.support.proxy import Proxy
from tests.support.site import Site
from tests.support.tls import Authority

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# The tests start hundreds of processes, and each would compile the crawler again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# numpy's idle threads would spin in each of them.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# At Python's default the collector spends much of the tests' time walking the imported libraries.
gc.set_threshold(50_000, 10, 10)

pool.ANALYSER = "tests.quick_analyser:analyse_page"

# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure():
    """Keep the tests' files in memory where there is room, since they commit many thousand times."""
    with contextlib.suppress(OSError):
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 8 << 30 and not memory.f_flag & os.ST_NOEXEC:
            tempfile.tempdir = os.environ.setdefault("TMPDIR", "/dev/shm")


def pytest_collection_finish():
    gc.freeze()


def _fail_skip_in_ci(report):
    """CI has everything, so a skip there means that a test has silently stopped running."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in CI. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


@pytest.fixture(scope="session")
def test_data():
    if not (directory := os.environ.get("OPIC_TEST_DATA")):
        pytest.skip("OPIC_TEST_DATA is not set: it names the folder of outside test data")
    return Path(directory)


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    """The authority behind `serve(tls=...)`. A crawl trusts it with `env=ca.env`."""
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def serve(request):
    """Start a Site. `tls` is True, the name to certify in place of its address, or an SSLContext."""

    def start(routes=None, *, tls=None, **options):
        def certificate(address):
            if isinstance(tls, ssl.SSLContext):
                return tls
            return request.getfixturevalue("ca").context(address if tls is True else tls)

        return stack.enter_context(Site(routes, certificate=certificate if tls else None, **options))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def proxy():
    with Proxy() as running:
        yield running


@pytest.fixture
def nameserver():
    with Nameserver() as running:
        yield running


@pytest.fixture
def opic(tmp_path_factory):
    with contextlib.closing(Opic(tmp_path_factory.mktemp("opic"))) as product:
        yield product


@pytest.fixture
def practice_web():
    """Serve a practice web; the keywords are the fields of Shape."""
    with contextlib.ExitStack() as stack:
        yield lambda **parameters: stack.enter_context(server.serve(Shape(**parameters)))


@pytest.fixture(scope="session")
def manuals():
    """The Python and PostgreSQL manuals, in that order. Tests share the log: call `clear_log()` first."""
    need_program("nginx", "nginx-light")
    sites = {}
    for number, manual in enumerate([PYTHON, POSTGRESQL]):
        address = nth_address(number, block=2)
        sites[f"{address}:{free_port(address)}"] = need_manual(manual)
    with nginx(sites) as running:
        yield running
