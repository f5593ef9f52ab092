"""The console on a shop that changes over several runs, and on crawls in trouble, in Chromium."""

import csv
import os
import re
import signal
import threading
from contextlib import closing
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from crawler.frontier.learning.learner import steered_families
from crawler.service import controls
from crawler.service.backend import Target
from crawler.store.store import Store
from tests.frontier.rig import prose
from tests.support.product import Opic, wait_until
from tests.support.replies import Reply
from tests.support.site import Site

PRODUCTS = [f"/product/{n}" for n in range(60)]
CHINESE = quote("/文档/安装")
LONG = "".join(f"<h2>Part {n}</h2><p>{prose(n)}</p>" for n in range(300))


def product(n, price):
    return (
        f"<title>Kettle {n}</title><main><h1>Kettle {n} für Tee</h1><p class=price>£{price}.00</p>"
        f"<p class=description>{prose(n)} It boils water.</p></main>"
    )


def links(*paths):
    return "".join(f'<a href="{path}">link</a>' for path in paths)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A price changes twice. In the last run a page redirects and another fails."""
    errors = {f"/error/{status}": Reply(status=status) for status in (400, 402, 405, 406, 409, 411, 412, 413)}
    routes = {path: product(n, 10 + n) for n, path in enumerate(PRODUCTS)} | errors
    routes[CHINESE] = "<title>安装</title><p>请先安装水壶，然后烧水。</p>"
    routes["/manual"] = f"<main><h1>Manual</h1>{LONG}<h2>Scale</h2><p>Descaling needs vinegar.</p></main>"
    with Site(routes) as site, closing(Opic(tmp_path_factory.mktemp("opic"))) as opic:
        routes["/"] = links(*routes) + '<a rel=nofollow href="/product/3">again</a>'
        opic.crawl([site.url, f"{site.url}/lost"])
        routes["/product/1"] = product(1, 91)
        opic.crawl(mode="refresh")
        routes["/product/1"] = product(1, 92)
        routes["/product/2"] = Reply(status=301, headers={"Location": "/product/3"})
        routes["/product/4"] = Reply(status=500)
        opic.crawl(settings={"RETRY_TIMES": 0}, mode="refresh", max_pages=500)
        yield site, opic, opic.console()[0].strip()


def test_any_copy_is_read_and_a_pair_stays_in_the_address(serve, opic, tab):
    site = serve(
        {"/": [f"<p>The {bird} stands by the water.</p>" for bird in ("heron", "egret", "stork", "crane")]}
    )
    opic.crawl(site.url)
    for _ in range(2):
        opic.crawl(mode="refresh")
    tab.goto(f"{opic.console()[0].strip()}#/page?url={site.url}/")
    expect(tab.locator("#versions ins")).to_have_text("stork")
    tab.select_option("[name=old]", index=2)
    expect(tab.locator("#versions del")).to_have_text("heron")
    opic.crawl(mode="refresh")
    tab.reload()
    expect(tab.locator("#versions tbody tr")).to_have_count(4)
    expect(tab.locator("#versions del, #versions ins")).to_have_text(["heron", "stork"])

    site.routes["/"] = Reply(status=404)
    opic.crawl(settings={"OPIC_DETECT_WALLS": False}, mode="refresh", check=False)
    tab.reload()
    expect(tab.locator("#explanation")).to_contain_text("Gone")
    tab.get_by_text("Read", exact=True).nth(2).click()
    expect(tab.locator("#text .text")).to_have_text("The egret stands by the water.")


def test_the_overview_leads_to_each_trouble(shop, tab):
    site, _, address = shop
    tab.goto(address)
    expect(tab.locator("#process")).to_contain_text(re.compile(r"Budget\d+ of 500 pages"))
    expect(tab.locator("#causes tbody tr")).to_have_count(9)
    assert tab.locator("#causes").evaluate("box => box.scrollHeight <= box.clientHeight")
    tab.locator("#notices").get_by_text("1 revisit failed").click()
    expect(tab.locator("tbody td").first).to_have_text(f"{site.url}/product/4")
    expect(tab.locator("tbody td").nth(1)).to_have_text("http_500")
    tab.click("tbody a")
    expect(tab.locator("#explanation")).to_contain_text("UTC failed (http_500), so that copy is kept")
    expect(tab.locator("#incoming")).to_contain_text("Links marked nofollow are not recorded")
    expect(tab).to_have_title(re.compile(f"^{site.url}/product/4 · opic: "))
    tab.goto(f"{address}#/pages?state=fetched&family=/*/*&after=60")
    tab.get_by_text(f"{site.url}/文档/安装").click()
    expect(tab.locator("h2").first).to_have_text(f"{site.url}/文档/安装")


def test_changes_have_a_time_and_fields_and_tables_a_download(shop, tab):
    site, _, address = shop
    tab.goto(f"{address}#/changes")
    tab.get_by_text("Show the fields that changed").click()
    expect(tab.locator(".values")).to_have_text("price91.00 → 92.00")
    tab.get_by_text("1 gone or redirected").click()
    expect(tab.locator("article")).to_contain_text(f"redirects {site.url}/product/2 to {site.url}/product/3")
    tab.get_by_text("Ever").click()
    expect(tab.locator("#changes .tabs a").nth(1)).to_have_text("62 new")
    tab.fill("[name=since]", "soon")
    tab.press("[name=since]", "Enter")
    expect(tab.locator("#changes .bad")).to_contain_text("is not a time")

    tab.goto(f"{address}#/page?url={site.url}/product/1")
    tab.select_option("[name=old]", index=2)
    expect(tab.locator(".values")).to_have_text("price11.00 → 92.00")

    tab.get_by_text("Tables", exact=True).click()
    expect(tab.locator("#tables summary").first).to_contain_text("(main): 59 records, one for each page")
    expect(tab.locator('#tables tr[data-key="price"]')).to_contain_text("price £100%")
    with tab.expect_download() as download:
        tab.get_by_text("Download CSV").first.click()
    rows = {
        row["url"]: row for row in csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    }
    assert len(rows) == 59 and rows[f"{site.url}/product/1"]["price"] == "92.00"


def test_a_hit_opens_at_its_passage_and_lists_keep_their_place(shop, tab):
    _, _, address = shop
    tab.goto(f"{address}#/search?q=How do I descale it with vinegar?")
    expect(tab.locator("#hits article").first.locator("summary mark")).to_have_text(["Descaling", "vinegar"])
    with tab.expect_request("**/api/search*"):
        tab.press("[name=q]", "Enter")
    tab.locator("#hits a").first.click()
    expect(tab.locator("#passage")).to_contain_text("Manual › Scale")
    expect(tab.locator("#passage mark").last).to_be_in_viewport()
    while not tab.locator(".text mark").count():
        tab.get_by_text("Show more of the text").click()
        expect(tab.get_by_text("Loading…")).to_have_count(0)
    expect(tab.locator(".text p").last).to_have_text("Descaling needs vinegar.")
    tab.goto(f"{address}#/search?q=水壶")
    expect(tab.locator("#hits summary mark")).to_have_text(["水壶"])

    tab.goto(f"{address}#/search?q=boils")
    expect(tab.locator("#hits article")).to_have_count(20)
    tab.get_by_role("button", name="More").click()
    expect(tab.locator("#hits article")).to_have_count(40)
    expect(tab.locator("#hits article").nth(19)).to_be_in_viewport()
    tab.locator("#hits h3 a").nth(35).click()
    expect(tab.locator("#passage")).to_be_in_viewport()
    tab.go_back()
    expect(tab.locator("#hits article").nth(35)).to_be_in_viewport()


def test_a_link_on_another_page_opens_the_console(shop, serve, browser):
    other = serve({"/": f'<a href="{shop[2]}#/sites">console</a>'})
    with browser.new_context() as context:
        (tab := context.new_page()).goto(other.url)
        tab.click("a")
        expect(tab.locator("#sites")).to_contain_text(shop[0].url)


def test_a_held_site_is_shown_beside_its_copy_and_accepted(serve, opic, tab):
    routes = {f"/{n}": f"<title>Page {n}</title><p>{prose(n)}</p>" for n in range(12)}
    site = serve(routes | {"/": links(*routes) + prose("home")})
    opic.crawl(site.url)
    site.routes = dict.fromkeys(site.routes, "<title>Parked</title><p>This domain is &lt;for&gt; sale.</p>")
    opic.crawl(mode="refresh", check=False)
    tab.goto(opic.console()[0].strip())
    tab.get_by_text(f"See what {site.url} shows").click()
    now, stored = tab.locator(".sides > div").first, tab.locator(".sides > div").last
    expect(now.locator("p[dir]")).to_have_text(["Parked", "This domain is <for> sale."])
    path = stored.locator("a").inner_text().removeprefix(site.url)
    expect(stored).to_contain_text(re.sub("<.*?>", "", prose("home" if path == "/" else int(path[1:])))[:40])
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.get_by_role("button", name="Accept").click()
    expect(tab.locator("#wall")).to_contain_text("Accepted.")
    opic.crawl(mode="refresh")
    expect(tab.locator("#wall")).to_have_count(0)
    assert "for&gt; sale" in opic.run("cat", f"{site.url}/3").stdout


def test_seeds_are_named_when_they_fail_and_removed_while_they_wait(serve, opic, tab):
    site = serve({"/": "<p>Home</p>"})
    opic.crawl([site.host, f"{site.url}/lost"], {"OPIC_RETRY_DELAY": 0.01})
    tab.goto(opic.console()[0].strip())
    expect(tab.locator("#notices")).to_have_text(f"The seed {site.url}/lost failed (http_404).")
    expect(tab.locator("#causes td.name")).to_have_text(["http_404"])  # https was only tried
    tab.fill("#add input", f"{site.url}/a {site.url}/b")
    tab.press("#add input", "Enter")
    tab.get_by_text(f"{site.url}/a: waits").click()
    expect(tab.locator("#rules button")).to_have_text([f"{site.url}/b: waits ×"])
    opic.crawl()
    assert "/b" in site.paths and "/a" not in site.paths


def test_a_running_crawl_shows_its_workers_families_and_what_is_left(serve, opic, tab):
    gate, forms = threading.Event(), [f"/edit?page={n}" for n in range(150)]
    routes = {"/": links(*forms, "/notes/1", "/notes/2"), "/edit": "<p>Editing is closed.</p>"}
    site = serve(routes, default=lambda request: prose(request.path))
    opic.crawl(site.url)
    slow = serve(
        {"/": links(*(f"/slow/{n}" for n in range(50))), "/robots.txt": Reply(status=404)},
        default=lambda request: (int(request.path[6:]) < 5 or gate.wait()) and prose(request.path),
    )
    crawl = opic.start(slow.url, {"OPIC_WORKERS": 2})
    wait_until(lambda: "/slow/5" in slow.paths)
    tab.goto(address := opic.console()[0].strip())
    expect(tab.locator("#process")).to_contain_text(re.compile(r"about [1-4]\d of 45 queued URLs"))
    expect(tab.locator("#workers [data-heading=State]")).to_have_text(["running", "running"])
    os.kill(int(tab.locator("#workers td").first.inner_text().split()[1]), signal.SIGKILL)
    expect(tab.locator("#workers [data-heading=State]")).to_have_text(
        ["running", "running", "died (signal 9)"]
    )

    tab.goto(f"{address}#/site?site={site.url}")
    notes = tab.locator("tbody tr", has_text="such as /notes/")
    for choice in "Set aside", "Undo", "Lift", "Undo":  # each has the site's URLs judged again
        notes.get_by_role("button", name=choice).click()
        expect(notes.get_by_role("button", name=choice)).to_have_count(0)
        wait_until(lambda: is_applied(opic) and not queued_on(opic, site))
    aside = len(forms) - sum(path in forms for path in site.paths)
    counts = tab.locator('[data-heading="URLs set aside"] a')
    wait_until(lambda: sum(map(int, counts.all_inner_texts())) == aside > 0)
    expect(tab.locator(".legend")).to_contain_text("barren")

    tab.goto(f"{address}#/site?site={slow.url}")
    row, questions = tab.locator("tbody tr", has_text="such as /slow/"), []
    expect(row.locator("td").nth(1)).to_have_text("5")
    tab.on("dialog", lambda dialog: questions.append(dialog.message) or dialog.dismiss())
    with tab.expect_event("dialog"):
        row.get_by_role("button", name="Set aside").click()
    wait_until(lambda: tab.title() and questions)
    assert "the last family with work" in questions[0] and not controls.current(Target(opic.store)).families
    gate.set()
    crawl.wait()


def is_applied(opic):
    with Store(opic.store) as store:
        return steered_families(store) == controls.current(Target(opic.store)).families


def queued_on(opic, site):
    with Target(opic.store).open() as crawl:
        return crawl.site(site.url)["queued"]
