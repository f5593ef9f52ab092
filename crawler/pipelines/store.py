"""The item pipeline that stores pages."""

from typing import Any

from scrapy.exceptions import DropItem

from crawler.export.rows import page_row
from crawler.run.component import Component
from crawler.run.fetch import Fetch
from crawler.web.outcome import Outcome


class PageItem(dict[str, Any]):
    """A page's row. The body travels beside it, so that no feed or log ever shows it."""

    __slots__ = ("visit",)
    visit: tuple[Fetch, Outcome] | None


class StorePipeline(Component):
    """Writes a page's body, headers and record, and fills in its row for later pipelines and feeds."""

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, PageItem) or not item.visit:
            return item
        session, (fetch, outcome) = self._session, item.visit
        item.visit = None
        page = await session.end(fetch, outcome)
        if outcome.noindex:
            raise DropItem("stored, but marked noindex", log_level="DEBUG")
        if not page or not (row := session.attempt(page_row, session.store, page, fetch.lease.url)):
            raise DropItem("not stored", log_level="DEBUG")
        return row | item
