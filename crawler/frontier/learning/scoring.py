"""Scoring a fetched page by how much it shows that its site has not shown before."""

from collections.abc import Sequence

from mmh3 import mmh3_32_uintdigest as hash32

from crawler.frontier.learning import parameters
from crawler.frontier.learning.site_model import PRODUCTIVE, SUBSTANTIAL, SiteModel, Visit
from crawler.web.content import ContentHashes, links_below, read_content
from crawler.web.families import Family, family_of
from crawler.web.links import is_html
from crawler.web.outcome import Outcome, Result
from crawler.web.urls import split

CREDITED_REFERRERS = 2  # a list, and the list of lists that led to it
_FULL_SCORE_BYTES = 400
_FIGURE_BYTES = 50  # what a passage with new figures is worth
_TRUSTED_FETCHES = 5
# Of a productive family's pages, about this much text is read for each fetch. The larger figure is for
# sites that have shown barren pages, whose copies can only be told by the text that they repeat.
_SAMPLE_BYTES = 2_000
_CAREFUL_SAMPLE_BYTES = 64_000
_WITH_QUERY = 0x9E3779B9
_CREDITED = 1  # the seed of a credited path's hash
_MISSING = (400, 404, 410)


def score_visit(model: SiteModel, url: str, outcome: Outcome, referrers: Sequence[str]) -> Visit | None:
    """The event for a page's first fetch, or None if its outcome says nothing about its family.

    `referrers` are the paths that led to it on its site. A soft 404 loses its relative links here.
    """
    path, result = split(url)[1], outcome.result
    family = family_of(path)
    if result is Result.FETCHED or (result is Result.UNWANTED and outcome.body):
        score, hashes, comparisons = _score_body(model, url, path, family, outcome)
        score = 1.0 if outcome.items else score
        # A page earns credit once, or one long list would vouch for its whole family again and again.
        marks = {one: hash32(one.encode(), _CREDITED) for one in referrers if score >= PRODUCTIVE}
        credited = [one for one, mark in marks.items() if mark not in model.hashes]
        return Visit(path, score, True, credited, [*hashes, *marks.values()], comparisons)
    if result in (Result.REDIRECTED, Result.UNWANTED, Result.FAILED):
        # These have no links, so they cannot make a trap, and a broken link is worth reporting.
        conclusive = bool(family.pairs) and (result is not Result.FAILED or outcome.status in _MISSING)
        return Visit(path, 0.0, conclusive, [], [], [])
    return None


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
    html = is_html(outcome.media_type)
    return outcome.content or read_content(url, split(url)[1], outcome.body, html, outcome.links)


def is_sampled(url: str, outcome: Outcome, sample: int) -> bool:
    one_in = 1 + outcome.size // sample if sample and not outcome.noindex else 1
    return is_text(outcome) and not hash32(split(url)[1].encode()) % min(one_in, 32)


def is_text(outcome: Outcome) -> bool:
    return is_html(outcome.media_type) or outcome.media_type in ("", "text/plain")


def _score_body(
    model: SiteModel, url: str, path: str, family: Family, outcome: Outcome
) -> tuple[float, list[int], list[tuple[str, bool]]]:
    if not is_text(outcome):
        mark = hash32(outcome.body)
        return float(mark not in model.hashes and not outcome.noindex), [mark], []
    if not (content := sampled_content(url, outcome, sample_bytes(model, family))):
        return model.stats[family.pattern].mean, [], []
    # A spider may find its items in parts of the page that are not read here.
    signature = content.signature ^ (outcome.size if outcome.items else 0)
    comparisons, hashes = parameters.compare(model, path, family, signature)
    # A noindex page's text is not remembered, or the page that it copies would seem to bring nothing.
    score = 0.0 if outcome.noindex else _novelty(model, family, content, hashes)
    if content.subfolders:
        folders = [path[: at + 1] for at, character in enumerate(path.partition("?")[0]) if character == "/"]
        *above, own = (hash32(folder.encode(), content.subfolders) for folder in folders)
        hashes.append(own)
        if score < PRODUCTIVE and sum(mark in model.hashes for mark in above) >= 2:
            _drop_links_below(url, outcome)
    return score, hashes, comparisons


def _novelty(model: SiteModel, family: Family, content: ContentHashes, hashes: list[int]) -> float:
    """The page's score. What is to be remembered is added to `hashes`."""
    seen = model.hashes
    # What a URL with a query has shown is still new at a plain URL, which is the better one to have.
    salt = _WITH_QUERY if family.pairs else 0

    def is_new(whole: int, own: int) -> bool:
        for mark in {whole, own}:
            if mark in seen:
                hashes.append(mark)
                return False
        hashes.extend({whole ^ salt, own ^ salt})
        return not salt or (whole ^ salt not in seen and own ^ salt not in seen)

    new = sum(size for whole, own, size in content.passages if is_new(whole, own))
    has_own_text = new >= SUBSTANTIAL * _FULL_SCORE_BYTES or not model.events
    for label, whole, own in content.figures:
        # A label that accompanies real text in two families belongs to the template, like a hit counter.
        in_family, in_one, in_two = hash32(family.pattern.encode(), label), label ^ 1, label ^ 2
        if label and in_two in seen:
            hashes.append(in_two)
            continue
        if label and has_own_text and in_family not in seen:
            hashes += [in_family, in_two if in_one in seen else in_one]
        new += _FIGURE_BYTES * is_new(whole, own)
    return min(new / _FULL_SCORE_BYTES, 1.0)


def _drop_links_below(url: str, outcome: Outcome) -> None:
    """The page repeats two folders above it, so its relative links would lead to more of the same."""
    dropped = set(links_below(url, outcome.links))
    kept = [at for at, link in enumerate(outcome.links) if link not in dropped]
    outcome.links = [outcome.links[at] for at in kept]
    outcome.weights = outcome.weights and [outcome.weights[at] for at in kept]
    outcome.dropped["soft_404"] = len(dropped)
