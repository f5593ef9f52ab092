"""The owner's side of `opic crawl --workers`: its leases go to other processes, and reports come back."""
