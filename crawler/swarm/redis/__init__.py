"""The swarm's state in Redis: its keys, records and Lua script, and the client that reaches them."""
