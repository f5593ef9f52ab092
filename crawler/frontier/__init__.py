"""What to fetch next, and when: OPIC cash, orders, politeness and the index of seen URLs."""
