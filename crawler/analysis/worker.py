"""The program of a worker process: one page in, one result out, until its input ends."""

import ctypes
import os
import pkgutil
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from crawler.analysis.near_duplicates import simhash
from crawler.analysis.processes import receive, send

TIMEOUTS = (signal.SIGPROF, signal.SIGALRM)
_PR_SET_PDEATHSIG = 1
_CLOCK_SLACK = 10  # the limit is on processor time, so that a busy machine does not fail sound pages


def main(analyser: str, seconds: str, memory: str) -> None:
    if sys.platform == "linux":  # elsewhere a worker ends with its input, or at its time limit
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # The default action ends the process even inside C code. A parent may have ignored or blocked these.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, TIMEOUTS)
    for number in TIMEOUTS:
        signal.signal(number, signal.SIG_DFL)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not reach the pipe
    try:
        analyse = pkgutil.resolve_name(analyser)
        simhash("")  # loads numpy
    except Exception as error:
        send(answers, {"broken": repr(error)})
        return
    _limit_memory(int(memory))
    with suppress(EOFError, BrokenPipeError):
        send(answers, {})
        while True:
            job, body = receive(sys.stdin.buffer)
            _limit_time(float(seconds))
            answer = _answer(analyse, job, body)
            _limit_time(0)
            send(answers, answer)


def _answer(analyse: Callable[..., dict[str, Any]], job: dict[str, object], body: bytes) -> dict[str, Any]:
    try:
        result = analyse(body, job["content_type"], job["url"])
        return {"result": result | {"simhash": simhash(result["text"] or ""), "analysis_error": None}}
    except MemoryError:
        return {"failed": "memory"}
    except ImportError as error:  # no fault of the page
        return {"broken": repr(error)}
    except Exception:
        return {"failed": "crash"}


def _limit_time(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds * _CLOCK_SLACK)


def _limit_memory(more: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # not Linux, or the limit is already lower
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + more, used + more))
