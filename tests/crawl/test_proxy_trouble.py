"""A proxy's refusal is not the site's answer."""

from scrapy.http import Response

from crawler.frontier.leases import Kind, Lease
from crawler.run import outcomes
from crawler.run.fetch import Fetch
from crawler.web.outcome import Result


def test_a_407_leaves_the_site_unreached():
    lease = Lease(Kind.ROBOTS, "http://a.test/robots.txt", "http://a.test", 1)
    response = Response(lease.url, status=407)
    outcome = outcomes.of_response(Fetch(lease, 1000, False), response, outcomes.SERVER_ERRORS)
    assert (outcome.result, outcome.reason, outcome.status) == (Result.UNREACHABLE, "proxy", 0)
