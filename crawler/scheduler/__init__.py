"""One run of a crawl inside Scrapy: its options, leases, commits and reports."""
