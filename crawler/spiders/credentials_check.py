"""Warnings about credentials that would reach too many hosts, or none."""

import logging

from crawler.formatting import did_you_mean
from crawler.run.session import Session
from crawler.web.scope import host_key, without_port

logger = logging.getLogger(__name__)

_SEEDS_READ = 1000


def warn_of_credentials(session: Session) -> None:
    sites, rules = session.options.sites, session.config.rules
    headers = session.secret_headers
    private = [host for host, site in sites.items() if site.is_private]
    if session.stock_spider or not (headers or private):
        return
    seeds = list(session.seeding.first_sites(_SEEDS_READ))
    query = f"SELECT DISTINCT host FROM roots LIMIT {_SEEDS_READ}"
    hosts = {*map(host_key, seeds), *(host for (host,) in session.store.catalog.execute(query))}
    # Assets and a rendered page's scripts may lie on any host.
    goes_further = rules.scope in ("domain", "web") or rules.render != "never" or rules.assets
    goes_further = goes_further or bool(session.options.sweep)
    if headers and (goes_further or len(hosts) > 1):
        logger.warning(
            "DEFAULT_REQUEST_HEADERS sends %s to every host that this crawl reaches. To send it to one, "
            'put it in a crawl file, under [sites."HOST"] as headers = { ... }',
            " and ".join(headers),
        )
    if hosts and not goes_further and max(len(seeds), len(hosts)) < _SEEDS_READ:
        for host in private:
            if host.removeprefix("www.") not in {*hosts, *map(without_port, hosts)}:
                logger.warning(
                    "No seed is on %s, so its credentials are not used%s", host, did_you_mean(host, hosts)
                )
