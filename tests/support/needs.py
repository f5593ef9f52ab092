"""Skips that say what to install. In CI a skip is a failure."""

import atexit
import functools
import os
import secrets
import shutil

import pytest

from practice import redis_server


def need_program(name, package):
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(["/usr/sbin", "/sbin"]))
    if path is None:
        pytest.skip(f"{name} is missing: apt-get install {package}")
    return path


def need_manual(manual):
    if not manual.installed:
        pytest.skip(f"{manual.directory} is missing: apt-get install {manual.package}")
    return manual.directory


def need_redis():
    if not redis_server.program():
        pytest.skip("redis-server is missing: apt-get install redis-server")


@functools.cache
def shared_redis():
    """One server for all the tests of a process that only need a crawl of their own in it."""
    need_redis()
    server = redis_server.Server(appendonly="yes", appendfsync="no").start()
    atexit.register(server.__exit__)
    return server


def swarm_flags(workers=0):
    """The flags of `opic crawl` for the only member of a new swarm."""
    return [
        *["--workers", workers] * bool(workers),
        "--swarm",
        f"{shared_redis().url}?crawl={secrets.token_hex(6)}",
    ]
