import contextlib
import secrets

import pytest

from practice import redis_server
from tests.support.needs import need_redis, shared_redis
from tests.swarm.workers import Workers


@pytest.fixture
def start_redis():
    """Start a server of the test's own. The keywords are its configuration."""
    need_redis()
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(redis_server.Server(**config))


@pytest.fixture
def swarm(opic):
    """Workers of a new crawl in the shared server."""
    return Workers(opic, f"{shared_redis().url}?crawl={secrets.token_hex(6)}")
