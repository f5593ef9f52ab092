"""The two maps, site name to site id and (site id, path) to doc id, and the link graph over those ids."""

from array import array
from collections.abc import Collection, Iterator, Sequence

import mmh3

from crawler.errors import StoreDamagedError
from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed
from crawler.store.records import Page
from crawler.web.urls import split

_CACHED_SITES = 120_000
_SEARCHED_IDS = 20_000

fingerprint = mmh3.hash


class Index:
    """The catalog's tables of site names, URLs and links."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._site_ids: dict[str, int] = {}
        self._site_names: dict[int, str] = {}

    def site_id(self, name: str) -> int | None:
        site_id = self._site_ids.get(name)
        if site_id is None:
            site_id = self._catalog.value("SELECT site_id FROM sites WHERE name = ?", (name,))
            if site_id:
                self._remember(site_id, name)
        return site_id

    def site_name(self, site_id: int) -> str:
        name = self._site_names.get(site_id)
        if name is None:
            name = self._catalog.value("SELECT name FROM sites WHERE site_id = ?", (site_id,))
            if not isinstance(name, str):
                raise StoreDamagedError(f"site {site_id} has no name")
            self._remember(site_id, name)
        return name

    def add_site(self, site_id: int, name: str) -> None:
        self._catalog.execute("INSERT INTO sites VALUES (?, ?)", (site_id, name))
        self._remember(site_id, name)

    def doc_id(self, site_id: int, url_fingerprint: int, path: str) -> int | None:
        row = self._catalog.execute(
            "SELECT doc_id FROM urls WHERE site_id = ? AND fingerprint = ? AND path = ?",
            (site_id, url_fingerprint, path),
        ).fetchone()
        return None if row is None else row[0]

    def find(self, url: str) -> int | None:
        site, path = split(url)
        site_id = self.site_id(site)
        return self.doc_id(site_id, fingerprint(url), path) if site_id else None

    def add_page(self, page: Page, path: str) -> None:
        self._catalog.execute(
            "INSERT INTO urls VALUES (?, ?, ?, ?)", (page.id, page.site_id, page.fingerprint, path)
        )

    def url(self, page: Page) -> str:
        path = self._catalog.value("SELECT path FROM urls WHERE doc_id = ?", (page.id,))
        url = f"{self.site_name(page.site_id)}{path}"
        if fingerprint(url) != page.fingerprint:
            raise StoreDamagedError(f"the URL of page {page.id} does not match its record")
        return url

    def urls(self, doc_ids: Collection[int]) -> dict[int, str]:
        """Up to 999 URLs in one read. Any that is missing or damaged is left out, for `url` to report."""
        query = (
            "SELECT doc_id, fingerprint, name || path FROM urls JOIN sites USING (site_id)"
            f" WHERE doc_id IN ({','.join('?' * len(doc_ids))})"
        )
        rows = self._catalog.execute(query, tuple(doc_ids))
        return {doc_id: url for doc_id, mark, url in rows if url and fingerprint(url) == mark}

    def doc_ids_of(self, site_id: int) -> list[int]:
        return sorted(
            row[0] for row in self._catalog.execute("SELECT doc_id FROM urls WHERE site_id = ?", (site_id,))
        )

    def links(self, doc_id: int) -> Sequence[int]:
        blob = self._catalog.value("SELECT targets FROM links WHERE doc_id = ?", (doc_id,))
        return () if blob is None else _targets(doc_id, blob)

    def undamaged_links(self, doc_id: int) -> Sequence[int]:
        """As `links`, for a ranking, which one damaged list must not stop."""
        try:
            return self.links(doc_id)
        except StoreDamagedError:
            return ()

    def sources(self, doc_id: int, after: int = 0) -> Iterator[int]:
        """The pages that link to one, by doc id. SQLite searches the lists, in reads that each stay short."""
        needle, last = (
            array("I", [doc_id]).tobytes(),
            self._catalog.value("SELECT max(doc_id) FROM links") or 0,
        )
        query = (
            "SELECT doc_id, (instr(targets, ?1) % 4 = 1 AND instr(targets, ?1) < length(targets) - 4)"
            " FROM links WHERE doc_id > ?2 AND doc_id <= ?2 + ?3 AND instr(targets, ?1)"
        )
        for start in range(after, last, _SEARCHED_IDS):
            for source, is_link in self._catalog.execute(query, (needle, start, _SEARCHED_IDS)).fetchall():
                if is_link or doc_id in self.links(source):  # the bytes may straddle two links
                    yield source

    def all_links(self) -> Iterator[tuple[int, "array[int]"]]:
        for doc_id, blob in self._catalog.walk("links", "targets"):
            yield doc_id, _targets(doc_id, blob)

    def set_links(self, doc_id: int, targets: Sequence[int]) -> None:
        if targets:
            blob = checksummed(array("I", targets).tobytes())
            self._catalog.execute("REPLACE INTO links VALUES (?, ?)", (doc_id, blob))
        else:
            self._catalog.execute("DELETE FROM links WHERE doc_id = ?", (doc_id,))

    def sites_with_listed_pages(self, most: int) -> list[int]:
        """The first sites that have pages kept out by robots.txt or by their family's record."""
        query = "SELECT DISTINCT site_id FROM forbidden LIMIT ?"
        return [site_id for (site_id,) in self._catalog.execute(query, (most,))]

    def seed_addresses(self) -> list[str]:
        """The private addresses that seeds have resolved to, and that the crawl may therefore connect to."""
        return [address for (address,) in self._catalog.execute("SELECT address FROM seed_addresses")]

    def add_seed_addresses(self, addresses: Collection[str]) -> None:
        self._catalog.many("INSERT OR IGNORE INTO seed_addresses VALUES (?)", zip(addresses))

    def _remember(self, site_id: int, name: str) -> None:
        if len(self._site_ids) >= _CACHED_SITES:
            self._site_ids.clear()
            self._site_names.clear()
        self._site_ids[name] = site_id
        self._site_names[site_id] = name


def _targets(doc_id: int, blob: object) -> "array[int]":
    return array("I", checked(blob, f"the links of page {doc_id}"))
