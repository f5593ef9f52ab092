"""The crawlers that ours is measured against. Each takes a file of URLs and works in its directory."""
