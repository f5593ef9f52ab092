"""One form at many new addresses. The first is a page; its copies stand for pages that are shut."""

from dataclasses import dataclass, field

from crawler.frontier.leases import Lease
from crawler.frontier.walls.doubts import ALIKE_PAGES
from crawler.frontier.walls.replies import Shown
from crawler.web.outcome import WALL_SIGN_IN
from crawler.web.shingles import Shingles, distance
from crawler.web.walls import form_signature

_SIGN_IN_FORMS = 10  # in a row, that make a wall; many sites have a few private pages
_MOST_PAGES = 200
_MOST_SITES = 20_000


@dataclass
class FormRun:
    sign: str
    signature: int
    shingles: Shingles
    pages: list[int] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)  # without queries, which often lead to the same page

    @property
    def is_wall(self) -> bool:
        return (
            len(self.pages) >= _SIGN_IN_FORMS if self.sign == WALL_SIGN_IN else len(self.paths) >= ALIKE_PAGES
        )


class Forms:
    def __init__(self) -> None:
        self._runs: dict[int, FormRun] = {}

    def note(self, lease: Lease, sign: str, form: Shown) -> FormRun:
        """The site's run of this form, with the page added."""
        new = FormRun(sign, form_signature(lease.url, form.body), form.shingles())
        run = self._runs.get(lease.site_id)
        if not run or not _is_same(run, new):
            if len(self._runs) > _MOST_SITES:
                self._runs.clear()
            run = self._runs[lease.site_id] = new
        run.pages = [*(one for one in run.pages[-_MOST_PAGES:] if one != lease.doc_id), lease.doc_id]
        run.paths.add(lease.url.partition("?")[0])
        return run

    def end_run(self, site_id: int) -> None:
        self._runs.pop(site_id, None)


def _is_same(run: FormRun, new: FormRun) -> bool:
    if run.sign != new.sign:
        return False
    if run.sign == WALL_SIGN_IN:
        return run.signature == new.signature
    # A small page with a button, such as a product's, may differ from the next only in its name.
    return not distance(run.shingles, new.shingles)
