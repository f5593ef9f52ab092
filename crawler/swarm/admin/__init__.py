"""Jobs on a whole swarm: import, checkpoint, audit and merge."""
