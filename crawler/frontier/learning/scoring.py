"""Scoring a page's first fetch: the event from which its site's model learns."""

from collections.abc import Sequence

from mmh3 import mmh3_32_uintdigest as hash32

from crawler.frontier.learning import parameters
from crawler.frontier.learning.news import News, claims_of, find_news
from crawler.frontier.learning.site_model import PRODUCTIVE, SUBSTANTIAL, SiteModel, Visit
from crawler.web.content import ContentHashes, links_below, read_content
from crawler.web.families import Family, family_of
from crawler.web.links import is_html
from crawler.web.outcome import Outcome, Result
from crawler.web.passages import is_prose
from crawler.web.prose import without_title
from crawler.web.urls import split

CREDITED_REFERRERS = 2  # a list, and the list of lists that led to it
_TRUSTED_FETCHES = 5
# Of a productive family's pages, about this much text is read for each fetch. The larger figure is for
# sites that have shown barren pages, whose copies can only be told by the text that they repeat.
_SAMPLE_BYTES = 1_000
_CAREFUL_SAMPLE_BYTES = 64_000
_QUOTED_WEIGHT = 0.05  # what a list or a view adds keeps its family going, but originals go first
_CREDITED = 1  # the seed of a credited path's hash
_MISSING = (400, 404, 410)


def score_visit(model: SiteModel, url: str, outcome: Outcome, referrers: Sequence[str]) -> Visit | None:
    """The event for a page's first fetch, or None if its outcome says nothing about its family.

    `referrers` are the paths that led to it on its site. A soft 404 loses its relative links here.
    """
    path, result = split(url)[1], outcome.result
    family = family_of(path)
    if result is Result.FETCHED or (result is Result.UNWANTED and outcome.body):
        news, hashes, comparisons = _score_body(model, url, path, family, outcome)
        visit = Visit(path, 0.0, 0, [], hashes, comparisons, passages=news.passages)
        is_chain = bool(referrers) and family_of(referrers[0]).pattern == family.pattern
        if news.is_lone_figure and is_chain and not outcome.items:
            return visit._replace(is_counting=True)
        own = 1.0 if outcome.items else news.own
        is_view = news.is_view and not outcome.items
        score = min(own, _QUOTED_WEIGHT) if is_view else max(own, news.quoted * _QUOTED_WEIGHT)
        # A page earns credit once, or one long list would vouch for its whole family again and again.
        marks = {one: hash32(one.encode(), _CREDITED) for one in referrers if score >= PRODUCTIVE}
        credited = [one for one, mark in marks.items() if mark not in model.hashes]
        hashes += marks.values()
        has_new_labels = news.quoted or family.pattern not in model.stats
        is_original = not is_view and own >= (SUBSTANTIAL if has_new_labels else PRODUCTIVE)
        barren = _weight_of_view(family, news) if is_view and score < PRODUCTIVE else 1
        return visit._replace(score=score, barren=barren, referrers=credited, is_original=is_original)
    if result in (Result.REDIRECTED, Result.UNWANTED, Result.FAILED):
        # These have no links, so they cannot make a trap, and a broken link is worth reporting.
        conclusive = bool(family.pairs) and (result is not Result.FAILED or outcome.status in _MISSING)
        is_other_type = outcome.reason == "type" and "." in family.pattern  # as its extension foretells
        return Visit(path, 0.0, int(conclusive or is_other_type), [], [], [])
    return None


def _weight_of_view(family: Family, news: News) -> int:
    """For how many barren pages a view counts, as it is plainer evidence than a page that shows nothing.

    A list of excerpts or a numbered page counts once, as the next may be the only way to some page.
    """
    if len(family.pairs) > 1:
        return 3
    return 1 if news.has_excerpts or any(value.isdigit() for _, value in family.pairs) else 2


def sample_bytes(model: SiteModel, family: Family) -> int:
    """How much text to read for each fetch in a family that is good enough to be sampled. Otherwise 0."""
    stats = model.stats.get(family.pattern)
    if not stats or stats.fetched < _TRUSTED_FETCHES or stats.barren_run or stats.mean < 0.7:
        return 0
    careful = family.pairs or model.barren_pages * 20 > model.substantial_pages
    return _CAREFUL_SAMPLE_BYTES if careful else _SAMPLE_BYTES


def sampled_content(url: str, outcome: Outcome, sample: int) -> ContentHashes | None:
    """The page's content, or None if it may go unread, given its family's `sample_bytes`."""
    if not is_sampled(url, outcome, sample):
        return None
    body = without_title(outcome.body) if outcome.rendered else outcome.body
    return outcome.content or read_content(
        url, split(url)[1], body, is_html(outcome.media_type), outcome.links
    )


def is_sampled(url: str, outcome: Outcome, sample: int) -> bool:
    one_in = 1 + outcome.size // sample if sample and not (outcome.noindex or outcome.rendered) else 1
    return is_text(outcome) and not hash32(split(url)[1].encode()) % min(one_in, 32)


def is_text(outcome: Outcome) -> bool:
    return not outcome.media_type or is_prose(outcome.media_type)


def _score_body(
    model: SiteModel, url: str, path: str, family: Family, outcome: Outcome
) -> tuple[News, list[int], list[tuple[str, bool]]]:
    if not is_text(outcome):
        mark = hash32(outcome.body)
        return News(float(mark not in model.hashes and not outcome.noindex)), [mark], []
    if not (content := sampled_content(url, outcome, sample_bytes(model, family))):
        return News(model.stats[family.pattern].mean), claims_of(family, outcome.passages), []
    # A spider may find its items in parts of the page that are not read here.
    signature = content.signature ^ (outcome.size if outcome.items else 0)
    comparisons, hashes = parameters.compare(model, path, family, signature)
    # A noindex page's text is not remembered, or the page that it copies would seem to bring nothing.
    news = News() if outcome.noindex else find_news(model, family, content, outcome.passages, hashes)
    if content.subfolders:
        folders = [path[: at + 1] for at, character in enumerate(path.partition("?")[0]) if character == "/"]
        *above, own = (hash32(folder.encode(), content.subfolders) for folder in folders)
        hashes.append(own)
        if max(news.own, news.quoted) < PRODUCTIVE and sum(mark in model.hashes for mark in above) >= 2:
            _drop_links_below(url, outcome)
    return news, hashes, comparisons


def _drop_links_below(url: str, outcome: Outcome) -> None:
    """The page repeats two folders above it, so its relative links would lead to more of the same."""
    dropped = set(links_below(url, outcome.links))
    kept = [at for at, link in enumerate(outcome.links) if link not in dropped]
    outcome.links = [outcome.links[at] for at in kept]
    outcome.weights = outcome.weights and [outcome.weights[at] for at in kept]
    outcome.dropped["soft_404"] = len(dropped)
