from hypothesis import given
from hypothesis import strategies as st

from crawler.render.render_stats import PageGroup, RenderStats, addition
from crawler.render.script_features import capabilities_of, pattern_of, read_features
from crawler.web.links import ParsedPage

URL = "http://a.example/docs/page"
GROUP = PageGroup("menu", pattern_of(URL), empty=False)
PIECES = [
    "<script",
    "</script>",
    "<div",
    "</div>",
    "<base",
    " src=",
    " href=",
    " onload=",
    " type=",
    *"<>\"' /",
]


def rendered_of(stats, pages):
    """The numbers of the pages that get rendered. Each page is its group and what it would gain."""
    chosen = []
    for number, (group, gain) in enumerate(pages):
        if stats.should_render(group):
            stats.record(group, gain, asked_for_data=False)
            chosen.append(number)
    return chosen


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join))
def test_a_script_is_found_whatever_follows(rest):
    features = read_features(f"<script src='http://a.example/a.js'></script>{rest}", URL)
    assert features.sources[0] == "http://a.example/a.js"


def test_a_template_is_its_scripts_and_empty_elements_not_its_data():
    def template(number, more=""):
        return read_features(
            f"<p>{number}</p>{more}<script>x.append('{number}', {number})</script>", URL
        ).template

    assert template(1) == template(22) != template(1, "<div id=comments>Loading...</div>")
    assert read_features('<p>Hi</p><script type="application/ld+json">{}</script>', URL) is None
    assert not capabilities_of("window.visits = [1]").writes
    router = capabilities_of("if (location.pathname.startsWith('/reviews/')) x.innerHTML = t")
    assert router.writes
    assert [router.mentioned_name(url) for url in (URL, "http://a.example/reviews/1")] == ["", "reviews"]


def test_path_patterns_are_judged_apart_only_where_scripts_have_been_seen_at_work():
    groups = [PageGroup("menu", pattern, False) for pattern in "abbb"]
    assert rendered_of(RenderStats({}), zip(groups, [0, 0, 0, 0], strict=True)) == [0]
    assert rendered_of(RenderStats({}), zip(groups, [1, 0, 0, 0], strict=True)) == [0, 1]


def test_a_year_is_no_gain_but_a_word_or_a_link_is():
    unrendered = ParsedPage(text="Copyright")
    assert not addition(unrendered, ParsedPage(text="Copyright 2026"))
    assert addition(unrendered, ParsedPage(text="Copyright Ann"))
    assert addition(unrendered, ParsedPage(text="Copyright", links=[URL]))


def test_a_fruitless_kind_is_sampled_until_it_gains():
    pages = [(GROUP, 0)] * 30 + [(GROUP, gain) for gain in range(1, 16)]
    assert rendered_of(RenderStats({}), pages) == [0, 20, 40, 41, 42, 43, 44]


def test_a_banner_and_scripts_that_never_repeat_do_not_get_every_page_rendered():
    assert len(rendered_of(RenderStats({}), [(GROUP, 7)] * 200)) <= 30
    assert (
        len(rendered_of(RenderStats({}), [(PageGroup(str(n), GROUP.pattern, False), 0) for n in range(200)]))
        <= 30
    )
