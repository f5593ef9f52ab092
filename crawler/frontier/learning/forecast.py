"""How many of the queued URLs are likely to bring new text, by the records of their families."""

from itertools import groupby
from operator import itemgetter
from statistics import fmean

from crawler.frontier.learning.policy import estimate
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.learning.stored_models import StoredModels
from crawler.store.records import PageFlag, State
from crawler.store.schema import doc_id_at
from crawler.store.store import Store
from crawler.web.families import Family, family_of
from crawler.web.urls import split

_SAMPLE = 1000
_DOUBT = 1  # barren page is added to a record, as a family's first pages meet the least competition


def likely_new(store: Store, models: StoredModels, queued: int) -> int | None:
    """Their number, to two digits."""
    share = promising_share(store, models)
    return None if share is None else min(int(float(f"{share * queued:.2g}") + 0.5), queued)


def promising_share(store: Store, models: StoredModels) -> float | None:
    """Their share of the queue, or None if nothing has been learned about the sites that it holds."""
    stride = max(store.totals.count("queued") // _SAMPLE, 1) | 1  # odd, as links often come in pairs
    query = "SELECT site_id, place FROM queue WHERE (place & 0xFFFFFFFF) % ? = 0 ORDER BY site_id"
    chances: list[float] = []
    for site_id, rows in groupby(store.catalog.execute(query, (stride,)).fetchall(), itemgetter(0)):
        model = models[store.index.site_name(site_id)]
        if not (shares := [one.original_share for one in model.stats.values() if one.distinct]):
            continue  # taken to be like the other sites
        for page in store.pages.whole(doc_id_at(place) for _, place in rows):
            if page.state == State.QUEUED and not page.flags & PageFlag.ASSET:
                chances.append(_chance(model, family_of(split(store.index.url(page))[1]), fmean(shares)))
    return fmean(chances) if chances else None


def _chance(model: SiteModel, family: Family, of_a_new_family: float) -> float:
    stats = model.stats
    if record := estimate(model, family).record or stats.get(family.pattern):
        return record.original_share * record.weight / (record.weight + _DOUBT)
    return min(
        [stats[one].original_share for one in family.parameters if one in stats], default=of_a_new_family
    )
