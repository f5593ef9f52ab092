"""Scrapy's scheduler over a frontier."""
