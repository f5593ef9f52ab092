"""One run of a crawl: its store and frontier put together, commits, steering, progress and the summary."""
