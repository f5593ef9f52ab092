import random
import shutil

import pytest

from crawler.web.outcome import Outcome, Result
from tests.cli.conftest import cli, sample, store  # noqa: F401
from tests.cli.stores import build, page

SITE = "https://example.com"
_ENGLISH = (
    "the river garden people would have written about their morning before they walked through small "
    "villages where children were playing with old wooden boats and nobody thought that winter could come"
)
_GERMAN = (
    "der Fluss und die Leute haben über ihren Morgen geschrieben bevor sie durch kleine Dörfer gingen "
    "wo Kinder mit alten Booten spielten aber niemand dachte dass schon Winter kommen könnte"
)


def article(title, seed, vocabulary=_ENGLISH, language="en", extra=""):
    pick = random.Random(seed).choices
    text = "".join(f"<p>{' '.join(pick(vocabulary.split(), k=60)).capitalize()}.</p>" for _ in range(5))
    return (
        f'<html lang="{language}"><meta charset="utf-8"><title>{title}</title><article><h1>{title}</h1>{text}'
        f'<p>{extra}<img src="/boat.png" alt="A boat; =1"> <a href="/story">The story</a></p></article>'
    ).encode()


@pytest.fixture(scope="session")
def built_library(tmp_path_factory):
    pdf = Outcome(Result.FETCHED, status=200, body=b"%PDF-1.4", media_type="application/pdf")
    answers = {
        f"{SITE}/": page(
            article("Home", 1), [f"{SITE}/{path}" for path in ("story", "reprint", "de", "pdf")]
        ),
        f"{SITE}/story": page(article("Story", 2)),
        f"{SITE}/reprint": page(article("Story", 2, extra="Reprinted.")),
        f"{SITE}/de": page(article("Fluss", 3, _GERMAN, "de")),
        f"{SITE}/pdf": pdf,
    }
    return build(tmp_path_factory.mktemp("library") / "store", [f"{SITE}/"], answers)


@pytest.fixture
def library(built_library, opic):
    """A store of articles that have not been analysed."""
    return shutil.copytree(built_library, opic.store)
