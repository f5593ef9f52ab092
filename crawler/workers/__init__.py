"""`opic crawl --workers`: the owner's side, a worker's side, and what passes between them."""
