"""A member's membership: its slots, its share of the budget and its turns at addresses."""
