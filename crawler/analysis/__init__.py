"""Analysis of stored pages (text, language, kind, near-duplicates) and of their links (PageRank)."""
