"""Crawls that share one job. Each member has some slots of the domains, and Redis carries the rest."""
