"""Enforces robots.txt."""

from scrapy import Request

from crawler.run.fetch import RefusedError, fetch_of


class RobotsMiddleware:
    """The frontier leases nothing from a site until its rules are known, and each lease carries them."""

    def process_request(self, request: Request) -> None:
        fetch = fetch_of(request)
        if fetch is None:
            return
        if fetch.error:
            raise fetch.error
        rules = None if request.meta.get("dont_obey_robotstxt") else fetch.lease.robots
        if rules and not rules.allows(request.url):
            raise RefusedError("robots")
