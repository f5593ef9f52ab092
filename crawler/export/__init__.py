"""Files out of a store: which pages, their rows, and one module for each format."""
