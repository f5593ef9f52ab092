"""The queries and controls behind the commands and the console, for a store or a swarm."""
