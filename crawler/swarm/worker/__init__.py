"""One worker's side of a swarm: leasing, settling, heartbeats and its own store."""
