"""Arguments and settings, checked against one typed model."""
