"""What an operator must know about a crawl before reading its numbers, and what to do about it."""

import time
from collections.abc import Sequence

from crawler.export.rows import Row
from crawler.service.verdict import WALLS, failed_seed_lines, wall_remedy
from crawler.store.tally import Tally, total_tally

_BRIEF_OUTAGE_SECONDS = 3.0
_LINKED_SITES = 3


def notices(status: Row, site_causes: Sequence[Row]) -> list[Row]:
    """The banners for a document of `Backend.dashboard`.

    Each has a `tone`, a `text` and `remedies`, and may name held `sites` and a count of `failed_revisits`.
    """
    found, run, verdict = [], status["run"] or {}, status["verdict"]
    tally = total_tally([run])
    if verdict and not verdict["complete"]:
        remedies = verdict["remedies"] or ["Run the same command again to go on."]
        text = " ".join([f"{verdict['word']}.", *verdict["problems"]])
        leads = {"sites": list(tally.walls)[:_LINKED_SITES], "failed_revisits": tally.failed_revisits}
        found.append(_notice("bad" if verdict["exit_status"] else "warn", text, *remedies) | leads)
    if lines := failed_seed_lines(tally):
        found.append(_notice("warn", " ".join(lines)))
    if status["running"]:
        found += _outage(run, site_causes) + _walls(tally)
    if status["swarm"] and status["swarm"]["full"]:
        found.append(_notice("bad", "Redis is full, so nothing new is fetched.", "Raise its maxmemory."))
    return found + [
        _notice("warn", cause, f"To find more, {remedy}") for cause, remedy in status["dead_ends"]
    ]


def _outage(run: Row, site_causes: Sequence[Row]) -> list[Row]:
    if not (since := run.get("outage_since")) or time.time() - since < _BRIEF_OUTAGE_SECONDS:
        return []
    causes = ", ".join(row["cause"] for row in site_causes[:3])
    text = f"No site answers any more{f' ({causes})' if causes else ''}, so the crawl waits and tries again."
    limit = "" if run["mode"] == "continuous" else " It ends if that takes longer than OPIC_MAX_WAIT."
    return [_notice("bad", text, f"Check the network and the sites. It goes on when they answer.{limit}")]


def _walls(tally: Tally) -> list[Row]:
    causes, sites = tally.causes, {reason: site for site, reason in tally.walls.items()}
    return [
        _notice(
            "warn",
            f"{sites.get(wall, 'A site')} {meaning}.",
            "Stored copies are kept, and those pages are tried again later.",
            *(["A crawl file can give the site a login or cookies."] if wall == "wall_sign_in" else []),
            *([wall_remedy(sites[wall])] if wall in sites else []),
        )
        | {"sites": [sites[wall]] if wall in sites else []}
        for wall, meaning in WALLS.items()
        if causes.get(wall) or wall in sites
    ]


def _notice(tone: str, text: str, *remedies: str) -> Row:
    return {"tone": tone, "text": text, "remedies": list(remedies)}
