"""`scrapy genspider`, with the template `opic` beside Scrapy's own."""

from pathlib import Path

from crawler import scrapy_compat


class Command(scrapy_compat.GenspiderWithTemplate):
    template = Path(__file__).parent.parent / "templates" / "opic.tmpl"
