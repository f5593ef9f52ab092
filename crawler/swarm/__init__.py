"""Crawls that share one job. Each worker has some slots of the domains, and Redis carries the rest."""
