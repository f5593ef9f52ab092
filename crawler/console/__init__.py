"""The web page and the Prometheus metrics of `opic console`."""
