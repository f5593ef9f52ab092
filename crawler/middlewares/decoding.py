"""Removes content codings within the size limit."""

from scrapy import Request
from scrapy.http import Response

from crawler.frontier.leases import Kind
from crawler.run.component import Component
from crawler.run.fetch import Fetch, FetchError, fetch_of
from crawler.run.network import SMALL_BODY
from crawler.web.content_encoding import BadCodingError, TooLargeError, decode_content
from crawler.web.outcome import STOPPED, Result


class DecodingMiddleware(Component):
    """Replaces Scrapy's compression middleware, which passes a truncated gzip body as whole."""

    async def process_response(self, request: Request, response: Response) -> Response:
        codings = response.headers.getlist(b"Content-Encoding")
        if not codings or not 200 <= response.status < 300 or not (fetch := fetch_of(request)):
            return response
        if STOPPED in response.flags:
            return response
        if fetch.lease.kind is Kind.SITEMAP and response.body.startswith(b"\x1f\x8b"):
            return response  # its reader inflates it as a stream
        try:
            body = await self._decode(response.body, b",".join(codings).decode("latin-1"), fetch)
        except BadCodingError:
            raise FetchError(Result.RETRY, "bad_encoding") from None
        except TooLargeError as error:
            if not fetch.may_cut:
                raise FetchError(Result.FAILED, "too_large") from None
            body = error.start
        del response.headers[b"Content-Encoding"]
        return _with_body(response, body)

    async def _decode(self, body: bytes, codings: str, fetch: Fetch) -> bytes:
        if not fetch.memory and fetch.max_size > SMALL_BODY:
            try:
                return decode_content(body, codings, SMALL_BODY)
            except TooLargeError:
                pass
            await self._session.network.claim_memory(fetch)
        return decode_content(body, codings, fetch.max_size)


def _with_body(response: Response, body: bytes) -> Response:
    """`response.replace` would guess a charset from the compressed bytes, which is slow and wrong."""
    decoded = type(response)(
        response.url,
        status=response.status,
        body=body,
        flags=response.flags,
        request=response.request,
        certificate=response.certificate,
        ip_address=response.ip_address,
        protocol=response.protocol,
    )
    decoded.headers = response.headers
    return decoded
