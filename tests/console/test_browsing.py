"""The console's views of a stored crawl, in Chromium. One crawl and one refresh serve every test."""

import csv
import shutil
import time
from contextlib import closing
from html import escape

import pytest
from playwright.sync_api import expect

from crawler.config.options import Options
from crawler.run import stats
from crawler.service import controls
from crawler.service.backend import Target
from crawler.store.store import Store
from tests.frontier.rig import prose
from tests.support.product import Opic
from tests.support.site import Site

MARKUP = "<img src=x onerror=alert(1)>"
ARTICLES = [f"/article/{n}" for n in range(20)]
FORMS = [f"/edit?page={n}" for n in range(70)]
OUTSIDE = [f"http://127.8.0.{n}/" for n in range(1, 61)]


def article(path, words="heron"):
    text = f"<p>{prose(path)}</p><p>The {escape(words)} stands by the water.</p>"
    return f"<title>{escape(MARKUP)} {path}</title><main>{text}<img src=/pixel></main><a href=/broken>x</a>"


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    links = "".join(f'<a href="{link}">link</a>' for link in [*ARTICLES, *FORMS, *OUTSIDE])
    routes = {"/": f"<title>Home</title>{links}", "/edit": "<p>Editing is closed.</p>"}
    with (
        Site(routes | {path: article(path) for path in ARTICLES}) as site,
        closing(Opic(tmp_path_factory.mktemp("opic"))) as opic,
    ):
        opic.crawl(site.url)
        site.routes["/article/1"] = article("/article/1", f"egret {MARKUP}</script>\u202e")
        del site.routes["/article/2"]
        opic.crawl(mode="refresh")
        yield site, opic, opic.console()[0].strip()


def test_every_count_opens_its_list(crawled, tab):
    site, _, address = crawled
    tab.goto(address)
    expect(tab.locator("#sites")).to_contain_text("1 site in scope, 60 outside it")
    expect(tab.locator("#sites tbody tr")).to_have_count(1)
    tab.locator("#causes tr", has_text="scope").get_by_role("link").click()
    expect(tab.locator(".pager")).to_contain_text("50 shown of 60")
    with tab.expect_download() as download:
        tab.get_by_text("Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [(row["url"], row["reason"]) for row in rows] == [(url, "scope") for url in OUTSIDE]
    tab.get_by_text("Next").click()
    expect(tab.locator("tbody a")).to_have_text(OUTSIDE[50:])
    tab.reload()
    expect(tab.locator("tbody a")).to_have_text(OUTSIDE[50:])

    tab.goto(f"{address}#/sites?group=outside")
    tab.get_by_text("Next").click()
    expect(tab.locator(".pager")).to_contain_text("51 to 60 of 60")
    tab.goto(f"{address}#/pages?state=lost")
    expect(tab.locator("main .bad")).to_contain_text("There is no state 'lost'")

    tab.get_by_text("Overview").click()
    tab.get_by_text("1 failed").click()
    tab.get_by_text(f"{site.url}/broken").click()
    expect(tab.locator("#explanation")).to_contain_text("UTC (status 404")
    expect(tab.locator("#incoming")).to_contain_text("15 shown of 19")


def test_search_text_versions_and_changes_stay_text(crawled, tab):
    site, _, address = crawled
    tab.goto(f"{address}#/search")
    tab.fill("[name=q]", "egret")
    tab.press("[name=q]", "Enter")
    expect(tab.locator("#hits h3")).to_have_text([f"{MARKUP} /article/1"])
    expect(tab.locator("[name=q]")).to_be_focused()
    tab.click("#hits a")
    expect(tab.locator("#passage")).to_contain_text(f"The egret {MARKUP}</script>\\u202e stands")
    tab.get_by_text("Its record, copies and links").click()
    expect(tab.locator("#versions tbody tr")).to_have_count(2)
    expect(tab.locator("#versions del")).to_have_text("heron")
    expect(tab.locator("#versions ins")).to_contain_text(MARKUP)
    tab.select_option("[name=new]", index=1)
    expect(tab.locator("#versions .diff")).to_contain_text("only one copy")
    assert tab.locator("main img, main script").count() == 0

    tab.get_by_text("Changes", exact=True).click()
    expect(tab.locator("#changes .tabs a")).to_have_text(["1 changed", "0 new", "1 gone or redirected"])
    expect(tab.locator("#changes ins")).to_contain_text(MARKUP)
    assert tab.locator("main img, main script").count() == 0
    tab.get_by_text("1 gone").click()
    expect(tab.locator("#changes article a")).to_have_text([f"{site.url}/article/2"])

    tab.get_by_text("Overview").click()
    (kind := tab.locator("#process a", has_text="content")).wait_for()
    count = int(kind.inner_text().split()[0])
    kind.click()
    expect(tab.locator("tbody tr")).to_have_count(count)
    assert "/pixel" not in site.paths


def test_a_family_is_lifted(crawled, tab):
    site, opic, address = crawled
    tab.goto(f"{address}#/sites")
    tab.get_by_text(site.url).click()
    articles, forms = (tab.locator(f'tr[data-key="{pattern}"]') for pattern in ("/*/*", "/*?page=*"))
    expect(articles.locator("td").nth(1)).to_have_text("20")
    expect(articles).to_contain_text("productive")
    expect(forms).to_contain_text("barren")
    (aside := tab.locator("tr", has=tab.get_by_text("set aside", exact=True)).first).wait_for()
    row = tab.locator(f'tr[data-key="{(pattern := aside.get_attribute("data-key"))}"]')
    row.get_by_text("Lift").click()
    expect(tab.locator("#message")).to_contain_text(
        f"Lifted {site.host}{pattern}: its URLs are fetched at the next crawl"
    )
    expect(row.get_by_text("Undo")).to_be_focused()
    assert controls.current(Target(opic.store)).families == {site.host: {pattern: "always"}}
    row.get_by_text("Undo").click()
    row.get_by_role("link").nth(1).click()
    expect(tab.locator("tbody a").first).to_have_text(
        site.url + next(one for one in FORMS if one not in site.paths)
    )


CUT_OFF = """all => all
    .filter(one => one.scrollWidth > one.clientWidth + 1 || one.getBoundingClientRect().right > innerWidth)
    .map(one => one.innerText)"""


def test_nothing_is_cut_off_at_any_width(crawled, tab):
    site, _, address = crawled
    for view, last in {
        "": "#sites td",
        "sites": "#sites.contents td",
        f"site?site={site.url}": "#families td",
        f"page?url={site.url}/article/3": "#outgoing td",
        "pages": "td:text('UTC')",
        "changes": "#changes ins",
        "search?q=heron": "#hits mark",
    }.items():
        tab.goto(f"{address}#/{view}")
        tab.locator(last).first.wait_for()
        for width in 390, 800, 1024, 1440:
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.locator("html, section, td").evaluate_all(CUT_OFF) == [], (view, width)


def test_a_run_of_hours_behind_a_wall_and_a_console_that_stops(crawled, tab, opic, monkeypatch):
    shutil.copytree(crawled[1].store, opic.store)
    started = now = time.time() - 3 * 3600  # so its last commit lies ahead, and never grows stale
    with monkeypatch.context() as patch:
        patch.setattr(stats.time, "time", lambda: now)
        run = stats.RunStats(Options(), stock_spider=False)
        for second in range(1, 4 * 3600 + 1):
            now, step = started + second, 50 if second < 4 * 3600 - 20 else 1
            run.pages, run.bytes = run.pages + step, run.bytes + 2000 * step
            run.sample(second)
        run.tally.causes["wall_challenge"] = 1
        record = run.record()
    with Store(opic.store, write=True) as store:
        store.catalog.set("run", record)
        store.commit()
        host, token = opic.console().groups()
        assert tab.goto(f"http://{host}/?token=stale#/").status == 401
        expect(tab.locator("h2")).to_contain_text("no token, or an old one")
        expect(tab.locator("#wrong")).to_be_visible()
        tab.fill("input", f"http://{host}/?token={token}")
        tab.press("input", "Enter")
        expect(tab.locator("#state")).to_have_text("running")
        expect(tab.locator(".chart strong")).to_have_text(["1.0", "2.0 kB", "0"])
        expect(tab.locator("#pages-chart .axis")).to_have_text("startpeak 50.04:00:00")
        expect(tab.locator("#process")).to_contain_text(time.strftime("%F %T UTC", time.gmtime(started)))
        expect(tab.locator("#notices")).to_contain_text("A site shows a bot challenge")
        tab.on("dialog", lambda dialog: dialog.accept())
        tab.click("#stop")
        expect(tab.locator("#message")).to_have_text("Asked the crawl to stop.")
        tab.route("**/api/best", lambda route: route.fulfill(json={"pages": [], "age": 33}))
        expect(tab.locator("#age")).to_have_text("as of 33 s ago")
        opic.close()
        expect(tab.locator("#state")).to_have_text("unknown")
        expect(tab.locator("#trouble")).to_contain_text("Run opic console again")
        expect(tab.locator("#stop")).to_be_disabled()
