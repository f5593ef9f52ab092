import contextlib
import secrets

import pytest

from practice import redis_server
from tests.frontier.rig import PartitionedRig, RedisRig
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


@pytest.fixture(params=[RedisRig, PartitionedRig])
def pair(request, tmp_path):
    """Two workers' frontiers, with leases of 30 seconds, on one simulated clock."""
    with request.param(tmp_path, name="one") as one, request.param(tmp_path, one.crawl_name, "two") as two:
        two.client._clock = lambda: one.now
        one.lease_seconds = two.lease_seconds = 30
        yield one, two
