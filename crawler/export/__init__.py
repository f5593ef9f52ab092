"""Export: selects pages, turns them into rows and writes them, with one module for each format."""
