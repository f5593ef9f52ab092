"""Reads seeds from a list, a table, JSON, or URLs on the command line."""

from crawler.web.seeds.lines import Seed, has_urls
from crawler.web.seeds.reading import read_seeds, seeds_from_stream

__all__ = ["Seed", "has_urls", "read_seeds", "seeds_from_stream"]
