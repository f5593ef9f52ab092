"""The crawl for other programs: Firecrawl's HTTP API and MCP. It needs the extra `serve`."""
