"""What the crawler knows of the web: URLs, links, charsets, robots.txt, sitemaps, seeds and traps."""
