"""An analysis process. It reads pages as MessagePack and answers each with a line of JSON."""

import ctypes
import io
import json
import os
import pkgutil
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack

from crawler.analysis.near_duplicates import simhash

TIMEOUTS = (signal.SIGPROF, signal.SIGALRM)
_PR_SET_PDEATHSIG = 1
_CLOCK_SLACK = 10  # the limit is on processor time, so that a busy machine fails no good page


def main(analyser: str, seconds: str, memory: str) -> None:
    if sys.platform == "linux":  # elsewhere a worker ends with its input, or at its time limit
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # The default action ends the process even inside C code. A parent may have ignored or blocked these.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, TIMEOUTS)
    for number in TIMEOUTS:
        signal.signal(number, signal.SIG_DFL)
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)  # what a library prints must not reach the pipe

    def send(answer: object) -> None:
        print(json.dumps(answer, ensure_ascii=False), file=answers, flush=True)

    try:
        analyse = pkgutil.resolve_name(analyser)
        simhash("")  # loads numpy
    except Exception as error:
        send({"broken": repr(error)})
        return
    _limit_memory(int(memory))
    with suppress(BrokenPipeError):
        send({})
        for job in msgpack.Unpacker(io.FileIO(0), max_buffer_size=0):  # 0 lifts the size limit
            _limit_time(float(seconds))
            answer = _answer(analyse, job)
            _limit_time(0)
            send(answer)


def _answer(analyse: Callable[..., dict[str, Any]], job: list[Any]) -> dict[str, Any]:
    try:
        result = {"analysis_error": None, **analyse(*job)}
        return {"result": result | {"simhash": simhash(result.get("text") or "")}}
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
    """Let the address space grow by `more` bytes at most."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # not Linux, or the limit is already lower
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + more, used + more))
