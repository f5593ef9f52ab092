import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.errors import UsageError
from crawler.web.sweep import sweep_targets


def test_a_network_without_its_edges_in_sequence():
    assert sweep_targets("127.0.5.0/28:80,8080") == [
        (f"127.0.5.{n}", p) for n in range(1, 15) for p in (80, 8080)
    ]


def test_several_ranges():
    assert sweep_targets("127.0.0.255-127.0.1.0; [::1]:81-82 127.0.1.0-1") == [
        ("127.0.0.255", 80),
        ("127.0.1.0", 80),
        ("::1", 81),
        ("::1", 82),
        ("127.0.1.1", 80),
    ]


@pytest.mark.parametrize(
    "spec",
    ["", "a.test", "::1", "127.0.0.1:0", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.9-1", "127.0.0.1/33"],
)
def test_bad_input(spec):
    with pytest.raises(UsageError, match="write it like"):
        sweep_targets(spec)


def test_the_limit():
    assert len(sweep_targets("127.0.0.0-127.0.255.255")) == 65_536
    for spec in ("127.0.0.0/8", "[fd00::]/8", "127.0.0.0/16:1,2"):
        with pytest.raises(UsageError, match="65,536"):
            sweep_targets(spec)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*":,-/[] 1²", "127.0.0.1", "::1", "30"]), max_size=7).map("".join))
def test_any_text_is_read_or_refused(spec):
    try:
        targets = sweep_targets(spec)
    except UsageError as error:
        assert str(error).startswith("sweep: ")
    else:
        assert targets and all(0 < port < 65_536 for _, port in targets)
