"""Watching and steering a crawl from outside its process."""
