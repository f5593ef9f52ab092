"""Reading the links of fetched PDFs, in a process beside the crawl."""

import asyncio
import logging
from typing import TYPE_CHECKING

from crawler.errors import OpicError

if TYPE_CHECKING:
    from crawler.analysis.pool import Pool

logger = logging.getLogger(__name__)

_READER = "crawler.analysis.page.pdf_links:read_links"
_SIGNS = (b"/URI", b"/GoToR", b"/ObjStm")  # the last is a compressed group of objects, which may hold either


class DocumentLinks:
    def __init__(self) -> None:
        self._pool: Pool | None = None

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    async def of_pdf(self, url: str, body: bytes) -> list[str] | None:
        """Its references, or None if it could not be read."""
        if not any(sign in body for sign in _SIGNS):
            return []
        if not self._pool:
            from crawler.analysis.pool import Pool

            self._pool = Pool(1, _READER)
        try:
            result = await asyncio.wrap_future(self._pool.submit(body, "", url))
        except OpicError as error:
            cause = str(error)
        else:
            if not (cause := result["analysis_error"]):
                return list(result["links"])
        logger.warning("Kept %s without its links: %s", url, cause)
        return None
