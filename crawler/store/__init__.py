"""The crawl's directory: fixed-size records, the page store and the catalog, under one commit point."""
