"""The parsers and the model behind learned yield."""

from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.frontier.config import FrontierConfig
from crawler.frontier.learning.policy import YieldPolicy
from crawler.frontier.learning.scoring import score_visit
from crawler.frontier.learning.site_model import RecentHashes, SetAside, SiteModel, Visit
from crawler.web.content import read_content
from crawler.web.families import family_of, is_dated
from tests.frontier.rig import A, fetched

PATHS = st.lists(st.sampled_from([*"/?&=;:*-1a", "%3A", ".php", "2024", "do", "%ff"]), max_size=14).map(
    lambda parts: "/" + "".join(parts)
)
TAGS = [
    b"<a href=x>",
    b"</a>",
    b"<p>",
    b"<script>",
    b"</script>",
    b"<!--",
    b"-->",
    b"<",
    b">",
    b"12.5",
    b". ",
    b"\xff",
]
BODIES = st.lists(st.sampled_from(TAGS) | st.binary(max_size=12), max_size=25).map(b"".join)


def test_families():
    family = family_of("/w/index.php?title=Talk:Cats&action=edit")
    assert family.pattern == "/*/*.php?action=*&title=*"
    assert family.variants[2:] == ("/*/*.php?action=edit&title=*", "/*/*.php?action=*&title=talk:*")
    assert family_of("/post/12").variants == family_of("/post/345").variants == ("/post/*", "/*/N")


def test_dated_paths():
    dated = ["/2024/05", "/c/2024/5/6", "/a-1851-05-06.html", "/?year=2024&month=5", "/?d=6.5.2024", "/cal/7"]
    assert [path for path in dated if not is_dated(path)] == []
    assert [
        path for path in ["/", "/page/2024", "/p/12024/05", "/?id=2024", "/local/3"] if is_dated(path)
    ] == []


def test_links_scripts_and_markup_are_not_content():
    def passages(body):
        return read_content(f"{A}/", "/", body, True, []).segments

    noisy = b"<script>var a = '<p>x'</script><!-- y --><p>Some <b>bold</b> words<A HREF=/z>Menu</A>"
    assert passages(noisy) == passages(b"<p>Some bold\n words</p>") != passages(b"<p>Some other words</p>")


@settings(max_examples=60)
@given(st.lists(st.tuples(PATHS, BODIES), max_size=12))
def test_a_model_rebuilt_from_its_bytes_is_the_same(pages):
    model, copy = SiteModel(), SiteModel()
    policy = YieldPolicy(FrontierConfig(max_barren_pages=1, max_calendar_pages=1))
    for path, body in pages:
        event = policy.judge(model, path, 99, 0, False)
        if not isinstance(event, SetAside):
            assert 0 <= event <= 15
            event = score_visit(model, A + path, fetched(f"{A}{path}x/y", body=body), ["/"])
            assert 0 <= event.score <= 1
        model.apply(event)
        copy.apply(event)
        copy = SiteModel.unpack(copy.pack())
    assert copy.pack() == model.pack()


@given(PATHS, BODIES)
def test_a_page_seen_before_brings_nothing(path, body):
    model = SiteModel()
    model.apply(score_visit(model, A + path, fetched(body=body), []))
    assert score_visit(model, f"{A}/copy?of=it", fetched(body=body), []).score == 0


def test_a_model_stays_bounded_and_keeps_its_large_families():
    model, hashes = SiteModel(), RecentHashes()
    for n in range(3000):
        name = "".join(chr(97 + int(digit)) for digit in str(n))
        model.apply(Visit(f"/{name}/x?{name}=1" if n % 2 else f"/edit?id={n}", 0.0, True, [], [], []))
    assert len(model.stats) <= 600 and model.stats["/*?id=*"].fetched == 1500
    for first in range(0, 200_000, 100):
        hashes.add(range(first, first + 100))
    assert len(hashes) <= 120_000 and 170_000 in hashes and 5 not in hashes
