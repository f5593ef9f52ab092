"""Revisits: how often pages change, and which to fetch again."""
