"""A standard Scrapy spider whose saved requests carry a callback, arguments, meta and a body."""

from datetime import date
from decimal import Decimal

import scrapy


class ShopSpider(scrapy.Spider):
    name = "shop"

    async def start(self):
        yield scrapy.Request(self.site + "/")

    def parse(self, response):
        for number in range(1, 9):
            yield response.follow(
                f"/{number}",
                self.product,
                method="POST" if number == 8 else "GET",
                body=b"size=9" if number == 8 else None,
                cb_kwargs={"price": Decimal(number) / 4},
                meta={"offer": (date(2020, 1, number), b"code")},
            )

    def product(self, response, price):
        yield {"url": response.url, "saved": repr((price, response.meta["offer"]))}
