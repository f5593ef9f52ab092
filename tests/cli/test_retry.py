"""`opic retry`."""

import pytest

from crawler.store.store import Store
from crawler.web.outcome import Outcome, Result
from tests.frontier.rig import A, B, Rig

FAILED = {f"{A}/gone": 404, f"{A}/shut": 403, f"{B}/shut": 403}


@pytest.fixture
def rig(opic):
    with Rig(opic.store) as rig:
        rig.open(*FAILED, f"{A}/")
        rig.crawl({url: Outcome(Result.FAILED, f"http_{code}", code) for url, code in FAILED.items()})
        rig.now += 86400
        rig.open(mode="refresh").lease(0)  # which leaves the failed pages due for a revisit
        rig.close()
        yield rig


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [*FAILED]),
        ("--reason http_403", [f"{A}/shut", f"{B}/shut"]),
        ("--site a.test", [f"{A}/gone", f"{A}/shut"]),
        ("--site a.test --reason http_403", [f"{A}/shut"]),
    ],
)
def test_the_next_crawl_fetches_the_chosen_pages(cli, rig, flags, expected):
    assert f"Queued {len(expected)} page" in cli("retry", *flags.split()).stdout
    cli("verify")
    rig.open()
    assert sorted(rig.crawl({})) == expected
    rig.close_and_verify()


def test_an_unknown_name_or_a_running_crawl_is_refused(cli, rig):
    assert "the reasons are http_403, http_404" in cli("retry", "--reason", "403", status=1).stderr
    assert "not in the store" in cli("retry", "--site", "c.test", status=1).stderr
    with Store(rig.directory, write=True):
        assert "is locked" in cli("retry", status=1).stderr
    rig.open()
    assert rig.queued() == 0
