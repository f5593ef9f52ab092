"""Web formats and rules: URLs, links, decoding, robots.txt, sitemaps, seeds, scope and traps."""
