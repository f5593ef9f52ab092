"""A member's part of the crawl, in an ordinary store: what it tells others and takes from them. No Redis."""
