"""Private sites: credentials, signing in, and noticing that a session has lapsed. No Scrapy here."""
