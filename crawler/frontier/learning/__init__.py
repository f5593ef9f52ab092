"""Learned yield: which of a site's URL families bring new content, and what to do with the others."""
