"""What is worked out from stored pages and their links."""
