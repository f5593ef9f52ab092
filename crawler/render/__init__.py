"""Pages that need JavaScript: which they are, and the browser that runs them."""
