"""Whole-store jobs: verify, repair, compact and delete."""
