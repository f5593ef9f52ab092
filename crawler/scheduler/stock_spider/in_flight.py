"""A stock spider's leased request while Scrapy handles it."""

from collections import Counter
from dataclasses import dataclass, field
from ipaddress import ip_address

from scrapy import Request
from scrapy.exceptions import CannotResolveHostError, DownloadConnectionRefusedError, DownloadTimeoutError
from scrapy.http import Response

from crawler.run import outcomes
from crawler.run.fetch import Fetch, FetchError
from crawler.web.outcome import Outcome, Result


@dataclass(eq=False)
class InFlightRequest:
    fetch: Fetch
    children: dict[int, None] = field(default_factory=dict)  # doc ids, in order
    unfiltered: Counter[bytes] = field(default_factory=Counter)
    replaced: Request | None = None  # the request, once a downloader middleware has returned another
    over: bool = False

    def outcome(self, response: Response | None = None, error: BaseException | None = None) -> Outcome:
        """The outcome, from what the spider received or else from the site's last answer."""
        fetch = self.fetch
        answer = response or fetch.answer or error
        if isinstance(answer, Response):
            fetch.address = str(ip_address(answer.ip_address)) if answer.ip_address else None
            outcome = outcomes.of_response(fetch, answer, outcomes.SERVER_ERRORS)
            if response is None and outcome.result is Result.FETCHED:  # a middleware turned it down
                outcome.result, outcome.reason = Result.FAILED, "ignored"
        else:
            outcome = outcomes.of_error(fetch, answer or FetchError(Result.FAILED, "ignored"), expected=True)
        outcome.targets = list(self.children)
        return outcome


def scrapy_error(reason: str, site: str) -> Exception:
    """What Scrapy would have given an errback for a site that cannot be reached."""
    kind = {"dns": CannotResolveHostError, "timeout": DownloadTimeoutError}.get(
        reason, DownloadConnectionRefusedError
    )
    return kind(f"{site} cannot be reached ({reason})")
