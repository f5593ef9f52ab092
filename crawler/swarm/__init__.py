"""Many workers on one frontier, which lives in Redis."""
