"""The schema of `tables.db`."""

from crawler.analysis.side_database import SideDatabase

TABLES = SideDatabase(
    "tables.db",
    format=1,
    schema=(
        "CREATE TABLE IF NOT EXISTS sites (site TEXT PRIMARY KEY, templates BLOB)",
        "CREATE TABLE IF NOT EXISTS main (id INTEGER PRIMARY KEY, name TEXT)",
    ),
)
