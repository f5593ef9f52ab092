"""Sending a leased request: DNS, the address guard, limits, and what came of it."""
