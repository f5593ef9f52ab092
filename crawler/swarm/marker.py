"""The markers that tie a store to a swarm. This module does not import the Redis client."""

WORKER = "worker"  # the catalog's entry that makes a store a member's
WORKER_STORES = "unmerged-workers"  # a subdirectory, in which earlier releases left their members' stores
