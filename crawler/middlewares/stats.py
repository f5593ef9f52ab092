"""Scrapy's `downloader/*` stats."""

from scrapy import Request
from scrapy.downloadermiddlewares import stats
from scrapy.http import Response

from crawler.run.fetch import fetch_of

_REQUEST_LINES = len(" HTTP/1.1\r\nHost: \r\n\r\n") - len("http://") + 1


class DownloaderStats(stats.DownloaderStats):
    """Scrapy's own writes each request and response out again to count its bytes, at 3% of a crawl's CPU."""

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        count, size = self.stats.inc_value, len(request.method) + len(request.url) + len(request.body)
        size += sum(
            [len(name) + len(one) + 4 for name, values in dict.items(request.headers) for one in values]
        )
        count("downloader/request_count")
        count(f"downloader/request_method_count/{request.method}")
        count("downloader/request_bytes", size + _REQUEST_LINES - request.url.startswith("https"))

    def process_response(self, request: Request, response: Response) -> Response:  # type: ignore[override]
        count, fetch = self.stats.inc_value, fetch_of(request)
        count("downloader/response_count")
        count(f"downloader/response_status_count/{response.status}")
        count("downloader/response_bytes", len(fetch.head if fetch else b"") + 2 + len(response.body))
        return response
