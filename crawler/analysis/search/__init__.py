"""Full-text search over a store's analysed pages. docs/search.md is the manual."""
