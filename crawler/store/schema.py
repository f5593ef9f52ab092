"""The catalog's tables. docs/store-format.md says what each holds."""

TABLES = {
    "meta": "(key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID",
    "journal": "(seq INTEGER PRIMARY KEY, pages BLOB, sites BLOB)",
    "sites": "(site_id INTEGER PRIMARY KEY, name TEXT UNIQUE)",
    "urls": "(doc_id INTEGER PRIMARY KEY, site_id INTEGER, fingerprint INTEGER, path TEXT)",
    "links": "(doc_id INTEGER PRIMARY KEY, targets BLOB)",
    "dictionaries": "(id INTEGER PRIMARY KEY, data BLOB)",
    "changes": "(doc_id INTEGER PRIMARY KEY, born REAL, at REAL, touched REAL)",
    "roots": "(host TEXT, prefix TEXT, domain TEXT, PRIMARY KEY (host, prefix)) WITHOUT ROWID",
    "seed_addresses": "(address TEXT PRIMARY KEY) WITHOUT ROWID",
    "robots": "(site_id INTEGER PRIMARY KEY, body BLOB)",
    "sitemaps": "(site_id INTEGER, url TEXT, level INTEGER, waiting INTEGER, PRIMARY KEY (site_id, url))",
    "tallies": "(site_id INTEGER, key INTEGER, count INTEGER, PRIMARY KEY (site_id, key)) WITHOUT ROWID",
    "requests": "(doc_id INTEGER PRIMARY KEY, request BLOB)",
    "fingerprints": "(value BLOB PRIMARY KEY, doc_id INTEGER) WITHOUT ROWID",
    "cookies": "(jar TEXT, domain TEXT, cookies BLOB, PRIMARY KEY (jar, domain))",
    "reports": "(number INTEGER PRIMARY KEY, subject BLOB UNIQUE, report BLOB)",
    # The rest can be rebuilt from the records.
    "holes": "(start INTEGER PRIMARY KEY, size INTEGER)",
    "originals": "(digest INTEGER, doc_id INTEGER, PRIMARY KEY (digest, doc_id)) WITHOUT ROWID",
    "duplicates": "(original INTEGER, doc_id INTEGER, PRIMARY KEY (original, doc_id)) WITHOUT ROWID",
    "queue": "(site_id INTEGER, place INTEGER, PRIMARY KEY (site_id, place)) WITHOUT ROWID",
    "site_queue": "(site_id INTEGER PRIMARY KEY, lane INTEGER, place INTEGER)",
    "postponed": "(doc_id INTEGER PRIMARY KEY, due REAL)",
    "forbidden": "(site_id INTEGER, doc_id INTEGER, PRIMARY KEY (site_id, doc_id)) WITHOUT ROWID",
    # New tables go last, so that the others lie at the same places in every catalog.
    "versions": "(doc_id INTEGER PRIMARY KEY, list BLOB)",
    "blocks": "(first INTEGER PRIMARY KEY, summary BLOB)",
    "passages": "(site_id INTEGER, doc_id INTEGER, data BLOB, PRIMARY KEY (site_id, doc_id)) WITHOUT ROWID",
    "texts": "(site_id INTEGER, hash INTEGER, doc_id INTEGER, PRIMARY KEY (site_id, hash)) WITHOUT ROWID",
}

# The format in which each table or index first appeared, unless it was the first.
ADDED_IN = {"versions": 2, "blocks": 2, "changes_by_time": 2, "passages": 3, "texts": 3}

DERIVED = (
    "holes",
    "originals",
    "duplicates",
    "queue",
    "site_queue",
    "forbidden",
    "blocks",
    "passages",
    "texts",
)

INDEXES = {
    "urls_by_fingerprint": "urls (site_id, fingerprint)",
    "roots_by_domain": "roots (domain)",
    "sitemaps_waiting": "sitemaps (site_id) WHERE waiting",
    "sites_by_lane": "site_queue (lane, place)",
    "postponed_by_time": "postponed (due)",
    "changes_by_time": "changes (touched)",
}

_LAST_ID = 0xFFFFFFFF


def sort_key(rank: int, doc_id: int) -> int:
    """A page's key in the queue. The largest goes first: by rank, then in order of discovery."""
    return rank << 32 | _LAST_ID - doc_id


def rank_at(place: int) -> int:
    return place >> 32


def doc_id_at(place: int) -> int:
    return _LAST_ID - (place & _LAST_ID)
