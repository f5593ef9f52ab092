"""The site models of a store: kept in its catalog, and cached in bounded memory."""

from crawler.errors import StoreDamagedError
from crawler.frontier.learning.site_model import Event, SetAside, SiteModel
from crawler.store.catalog import Catalog

_PREFIX = "families "
_CACHE_BYTES = 16 << 20
_BYTES_A_COMMIT = 32 << 10


def stored_model(catalog: Catalog, site: str) -> SiteModel:
    try:
        return SiteModel.unpack(catalog.get_bytes(_PREFIX + site))
    except StoreDamagedError:  # it can be learned again
        return SiteModel()


class StoredModels:
    """A model is not saved at every commit, so a crash can cost it its last few events."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._cache: dict[str, SiteModel] = {}  # the least recently used first
        self._bytes = 0
        self._unsaved: dict[str, int] = {}  # events by site, the longest unsaved first
        self._allowance = 0  # bytes

    def __getitem__(self, site: str) -> SiteModel:
        model = self._cache.pop(site, None)
        if model is None:
            while self._bytes > _CACHE_BYTES and self._cache:
                self.save(oldest := next(iter(self._cache)))
                self._bytes -= self._cache.pop(oldest).size
            model = stored_model(self._catalog, site)
            self._bytes += model.size
        self._cache[site] = model
        return model

    def apply(self, site: str, event: Event) -> None:
        model = self[site]
        before = model.size
        model.apply(event)
        self._bytes += model.size - before
        self._unsaved[site] = unsaved = self._unsaved.get(site, 0) + 1
        # Only a model that knows of a URL that is set aside can bring it back.
        first_set_aside = isinstance(event, SetAside) and model.stats[event.pattern].set_aside == 1
        if first_set_aside or model.is_worth_saving(unsaved):
            self.save(site)

    def adopt(self, site: str, model: SiteModel) -> None:
        """Take another store's model of a site, if it has learned more."""
        if model.events > (own := self[site]).events:
            self._cache[site], self._unsaved[site] = model, 1
            self._bytes += model.size - own.size
            self.save(site)

    def forget_excluded(self, site: str) -> None:
        for stats in self[site].stats.values():
            if stats.excluded:
                stats.excluded, self._unsaved[site] = 0, self._unsaved.get(site, 1)
        self.save(site)

    def save_oldest(self) -> None:
        """Call at each commit. Those who read the store then see models that are nearly current."""
        self._allowance = min(self._allowance, 0) + _BYTES_A_COMMIT
        while self._unsaved and self._allowance > 0:
            self._allowance -= self._cache[site := next(iter(self._unsaved))].size
            self.save(site)

    def save_all(self) -> None:
        for site in list(self._unsaved):
            self.save(site)

    def save(self, site: str) -> None:
        if self._unsaved.pop(site, 0):
            self._catalog.set_bytes(_PREFIX + site, self._cache[site].pack())
