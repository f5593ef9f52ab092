"""An example: the SQL commands of the PostgreSQL manual. `scrapy crawl postgresql -o commands.csv`."""

from collections.abc import Iterator

from scrapy.http import TextResponse

from crawler.spiders.base import OpicSpider


class PostgresqlSpider(OpicSpider):
    name = "postgresql"
    seeds = "https://www.postgresql.org/docs/current/sql-commands.html"
    scope = "prefix"
    allow = r"/sql-[\w-]+\.html$"
    sitemaps = False

    def extract(self, response: TextResponse) -> Iterator[dict[str, str]]:
        for entry in response.css("div.refentry"):
            command, _, purpose = (
                entry.css(".refnamediv p").xpath("normalize-space()").get("").partition(" — ")
            )
            yield {
                "command": command,
                "purpose": purpose,
                "synopsis": entry.css("pre.synopsis").xpath("string()").get("").strip(),
                "url": response.url,
            }
