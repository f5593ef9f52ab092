"""A site's pages as tables of records.

A worker reads each page into units of cells (`reading` and what it imports). Units of one shape form a
template (`templates`), and what varies among them gives its columns (`candidates`, `choosing`, `naming`).
`scan` runs this over a store, and `saved` keeps the templates, so that names stay the same.
"""
