"""Scheduling for stock spiders: ordinary Scrapy spiders, which make their own requests."""
