"""The schemas of `search.db`, the search index, and of `embeddings.db`, its passages' vectors.

Searches share a lock, and an update holds it alone. So neither needs a write-ahead log, where the text of a
deleted page could stay behind. Everything in them is derived: one that cannot be used is discarded.
Whoever holds both locks takes that of `embeddings.db` first.
"""

import unicodedata
import zlib

import Stemmer

from crawler.analysis.side_database import SideDatabase

NAME = "search.db"
FORMAT = 2  # raise it when the schema or a page's terms change
_SCHEMA = (
    "CREATE TABLE stamps (stamp TEXT PRIMARY KEY)",
    "CREATE TABLE pages (doc_id INTEGER PRIMARY KEY, mark INTEGER, url_key INTEGER, value REAL, worth REAL)",
    "CREATE INDEX pages_by_url ON pages (url_key)",
    "CREATE TABLE documents (doc_id INTEGER PRIMARY KEY, data BLOB)",
    "CREATE TABLE anchors (url_key INTEGER, text TEXT, count INTEGER, PRIMARY KEY (url_key, text))"
    " WITHOUT ROWID",
    "CREATE TABLE relabel (url_key INTEGER PRIMARY KEY)",
    "CREATE TABLE segments"
    " (id INTEGER PRIMARY KEY, index_name TEXT, languages TEXT, checksum INTEGER, pages BLOB, fields BLOB)",
    "CREATE TABLE members"
    " (index_name TEXT, doc_id INTEGER, segment INTEGER, PRIMARY KEY (index_name, doc_id)) WITHOUT ROWID",
    "CREATE INDEX members_by_segment ON members (segment)",
    "CREATE TABLE postings"
    " (segment INTEGER, term TEXT NOT NULL, pages BLOB NOT NULL, positions BLOB NOT NULL)",
    "CREATE UNIQUE INDEX postings_by_term ON postings (segment, term)",
)
# A query must be given the terms that the pages were, and those depend on these versions too.
_VERSIONS = f"{unicodedata.unidata_version} {Stemmer.version()}"
SEARCH = SideDatabase(
    NAME,
    format=FORMAT << 16 | zlib.crc32(_VERSIONS.encode()) & 0xFFFF,
    schema=_SCHEMA,
    pragmas=("secure_delete = ON", "cache_size = -65536"),
    replaces_other_formats=True,
)
EMBEDDINGS = SideDatabase(
    "embeddings.db",
    format=1,
    schema=(
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT)",
        "CREATE TABLE pages (doc_id INTEGER PRIMARY KEY, mark INTEGER, batch INTEGER)",
        "CREATE TABLE batches (id INTEGER PRIMARY KEY, checksum INTEGER, keys BLOB, vectors BLOB)",
    ),
    pragmas=("page_size = 16384", "secure_delete = ON"),
    replaces_other_formats=True,
)
