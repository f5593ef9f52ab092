from hypothesis import given
from hypothesis import strategies as st

from crawler.render.render_stats import Kind, Lessons, addition
from crawler.render.script_features import pattern_of, power_of, read_clues
from crawler.web.links import ParsedPage

URL = "http://a.example/docs/page"
KIND = Kind("menu", pattern_of(URL), empty=False)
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


def rendered_of(lessons, pages):
    """The numbers of the pages that get rendered. Each page is its kind and what it would gain."""
    chosen = []
    for number, (kind, gain) in enumerate(pages):
        if lessons.wants(kind):
            lessons.learn(kind, gain, asked_for_data=False)
            chosen.append(number)
    return chosen


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join))
def test_a_script_is_found_whatever_follows(rest):
    clues = read_clues(f"<script src='http://a.example/a.js'></script>{rest}", URL)
    assert clues.sources[0] == "http://a.example/a.js"


def test_a_template_is_its_scripts_and_empty_elements_not_its_data():
    def template(number, more=""):
        return read_clues(
            f"<p>{number}</p>{more}<script>x.append('{number}', {number})</script>", URL
        ).template

    assert template(1) == template(22) != template(1, "<div id=comments>Loading...</div>")
    assert read_clues('<p>Hi</p><script type="application/ld+json">{}</script>', URL) is None
    assert not power_of("window.visits = [1]").writes
    router = power_of("if (location.pathname.startsWith('/reviews/')) x.innerHTML = t")
    assert router.writes
    assert [router.singles_out(url) for url in (URL, "http://a.example/reviews/1")] == ["", "reviews"]


def test_path_patterns_are_judged_apart_only_where_scripts_have_been_seen_at_work():
    kinds = [Kind("menu", pattern, False) for pattern in "abbb"]
    assert rendered_of(Lessons({}), zip(kinds, [0, 0, 0, 0], strict=True)) == [0]
    assert rendered_of(Lessons({}), zip(kinds, [1, 0, 0, 0], strict=True)) == [0, 1]


def test_a_year_is_no_gain_but_a_word_or_a_link_is():
    plain = ParsedPage(text="Copyright")
    assert not addition(plain, ParsedPage(text="Copyright 2026"))
    assert addition(plain, ParsedPage(text="Copyright Ann"))
    assert addition(plain, ParsedPage(text="Copyright", links=[URL]))


def test_a_fruitless_kind_is_sampled_until_it_gains():
    pages = [(KIND, 0)] * 30 + [(KIND, gain) for gain in range(1, 16)]
    assert rendered_of(Lessons({}), pages) == [0, 20, 40, 41, 42, 43, 44]


def test_a_banner_and_scripts_that_never_repeat_do_not_get_every_page_rendered():
    assert len(rendered_of(Lessons({}), [(KIND, 7)] * 200)) <= 30
    assert len(rendered_of(Lessons({}), [(Kind(str(n), KIND.pattern, False), 0) for n in range(200)])) <= 30
