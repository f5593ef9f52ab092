"""A worker process of `opic crawl --workers`: it downloads, parses and compresses, and has no store."""
