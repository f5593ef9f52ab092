"""Telling a wall, which a site shows in place of its pages, from real changes and real removals."""
