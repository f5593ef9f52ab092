"""Runs a job on copies of a store, killing each run one step later than the last, until one finishes."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path
from random import Random

from crawler.maintenance.compact import compact
from crawler.maintenance.repair import repair
from crawler.store.store import Store
from crawler.web.scope import root_of
from tests.store.crawls import SITE, edition, put, quiet, visit

STEPS = {"pwrite", "fsync", "fdatasync", "ftruncate", "replace", "unlink", "sendfile"}


def version(number):
    """Bodies that move, shrink, vanish and become duplicates from one version to the next."""
    return {
        str(name): Random((name + number) // 2).randbytes(900 - 200 * number)
        for name in range(number, number + 4)
    }


def write_version(store, number):
    for name in map(str, range(7)):
        put(store, name, version(number).get(name))


def commits(directory):
    with Store(directory, write=True) as store:
        for number in (2, 3):
            write_version(store, number)
            store.commit()
            (directory / "committed").write_text(str(number))


def compacts(directory):
    with Store(directory, write=True) as store:
        compact(store, quiet)


def edits(directory):
    with Store(directory, write=True) as store:
        visit(store, "a", edition(4), 2000)
        compact(store, quiet)


def upgrades(directory):
    Store(directory, write=True).close()


def repairs(directory):
    repair(directory, quiet)


def die_at(step):
    """Before the step-th write to a file, or on either side of a commit of the catalog."""
    steps = itertools.count(1)

    def watch(frame, event, function):
        writes = event == "c_call" and function.__name__ in STEPS and function.__module__ == "posix"
        commit = event in ("call", "return") and frame.f_code.co_qualname in (
            "Catalog.commit",
            "Catalog.vacuum",
        )
        if (writes or commit) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)


def main(job, source, target):
    root_of(f"{SITE}/")  # loads the public suffix list once, not in every child
    for step in itertools.count(1):
        directory = shutil.copytree(source, Path(target) / str(step))
        if (child := os.fork()) == 0:
            die_at(step)
            globals()[job](directory)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
