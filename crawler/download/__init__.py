"""Sending a leased request: the downloader, the HTTP handler and its connections."""
