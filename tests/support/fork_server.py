"""A program that imports the crawler once, and then starts each of the tests' commands by forking.

A command is a real process with its own session, environment, directory, limits and exit status.
Standard input is a socket, over which `product.py` passes one more socket for each command. On that
one the job arrives as a line of JSON, and the pid and later the exit status go back as a line each.

Preloaded commands share their imports and their hash seed. So they cannot show a missing import, or a
stored value that depends on `hash()`. The fresh starts and recorded stores of `tests/promises` show those.
"""

import atexit
import gc
import json
import os
import pkgutil
import resource
import runpy
import select
import signal
import socket
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

# Importing these runs a command, changes the process, starts pyarrow's threads, or warns.
NOT_PRELOADED = ("__main__", "crawler.settings", "crawler.export.parquet", "statsmailer")
LIBRARIES = (
    "numpy.ma",
    "rich.live",
    "rich.progress",
    "scrapy.cmdline",
    "tldextract",
    "twisted.internet.asyncioreactor",
    "uvloop",
    "zstandard",
)
SCRAPY_PACKAGES = ("commands", "downloadermiddlewares", "extensions", "spidermiddlewares")
# Python and the C library read these as a process starts, so a command that changes one starts afresh.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "TMPDIR")


def preload():
    gc.disable()
    for name in LIBRARIES:
        import_module(name)
    for package in ("crawler", *(f"scrapy.{name}" for name in SCRAPY_PACKAGES)):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not module.name.endswith(NOT_PRELOADED):
                with suppress(ImportError):  # a command that needs the module reports it
                    import_module(module.name)
    # A second analysis worker costs more than most tests' pages. `--workers` and fresh starts have several.
    sys.modules["crawler.analysis.pool"].cores = lambda: 1
    sys.modules["crawler.analysis.pool"].ANALYSER = "tests.quick_analyser:analyse_page"
    sys.path.append(str(Path(__file__).parents[2]))
    # Each Scrapy command reads these from the metadata of every installed package.
    cmdline, versions = sys.modules["scrapy.cmdline"], sys.modules["scrapy.utils.versions"]
    cmdline.entry_points, versions.version = cache(cmdline.entry_points), cache(versions.version)
    cmdline.entry_points(group="scrapy.commands")
    versions.get_versions()
    assert "twisted.internet.reactor" not in sys.modules, "a module chose the reactor: see NOT_PRELOADED"
    gc.freeze()  # or each command's collector would copy all the shared memory
    gc.enable()


def serve():
    """Return a command's socket in each child, and None in the server once the tests have ended."""
    control, children = socket.socket(fileno=os.dup(0)), {}
    wake, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if control not in select.select([control, wake], [], [])[0]:
            wake.recv(4096)
            report_exits(children)
            continue
        if not (passed := socket.recv_fds(control, 1, 1)[1]):
            return None
        channel = socket.socket(fileno=passed[0])
        if pid := os.fork():
            children[pid] = channel
            continue
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for other in (control, wake, waker, *children.values()):
            other.close()
        return channel


def report_exits(children):
    for pid in list(children):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with children.pop(pid) as channel, suppress(OSError):
                channel.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))


def read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


def become_command(channel):
    with channel, channel.makefile("rb") as lines:
        job = json.loads(lines.readline())
        os.setsid()
        for number, path in enumerate([os.devnull, job["stdout"], job["stderr"]]):
            with open(path, "wb" if number else "rb") as file:
                os.dup2(file.fileno(), number)
        channel.sendall(b"%d\n" % os.getpid())
    os.chdir(job["cwd"])
    for kind, value in job["limits"]:
        resource.setrlimit(kind, (value, value))
    command = job["command"]
    if not job["preloaded"] or read_at_start(job["env"]) != read_at_start(os.environ):
        os.execve(command[0], command, job["env"])
    os.environ.clear()
    os.environ.update(job["env"])
    sys.argv, sys.orig_argv = command, [sys.executable, *command]
    sys.path.insert(0, os.path.dirname(command[0]))
    runpy.run_path(command[0], run_name="__main__")


def exit_without_teardown(statuses):
    """Exit, if the status is known. Freeing every module would cost more than most commands do."""
    for status in statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def main():
    statuses = []
    atexit.register(exit_without_teardown, statuses)  # first, so that it runs after all the others
    preload()
    try:
        if channel := serve():
            become_command(channel)
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            statuses.append(ending.code or 0)
        raise


if __name__ == "__main__":
    main()
