"""Scheduling for plain Scrapy spiders, which make their own requests."""
