import secrets
import threading
import time
from http.client import HTTPConnection

from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from crawler.service import controls
from crawler.service.backend import Target
from tests.frontier.rig import prose
from tests.support.needs import shared_redis
from tests.support.product import wait_until
from tests.support.replies import Reply
from tests.swarm.workers import Workers

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_guard_and_the_metrics(serve, opic):
    opic.crawl(serve({"/": '<a href="/missing">x</a>'}).url)
    host, token = opic.console().groups()
    bearer = {"Authorization": f"Bearer {token}"}

    def ask(method, path, headers, body=None):
        connection = HTTPConnection(host, timeout=30)
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        return response.status, response.read().decode()

    for path in (
        "/",
        "/metrics",
        "/api/status",
        "/api/rankings",
        "/api/pages",
        "/pages.csv",
        f"/api/status?token={token}",
    ):
        assert ask("GET", path, {})[0] == 401
    assert ask("POST", "/api/pause", {"Authorization": "Bearer wrong"})[0] == 401
    for foreign in (
        {"Host": "example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert ask("POST", "/api/pause", bearer | foreign)[0] == 403
    assert ask("GET", "/api/pause", bearer)[0] == 405
    assert not controls.current(Target(opic.store)).paused
    for body in ("[", "[]", '{"urls": 1}', '{"urls": []}'):
        assert ask("POST", "/api/add", bearer, body)[0] == 400

    assert ask("POST", "/api/pause", bearer)[0] == 200
    families = text_string_to_metric_families(ask("GET", "/metrics", bearer)[1])
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["opic_run_pages_total",] == 2
    assert values["opic_urls", "fetched"] == values["opic_paused",] == 1
    assert values["opic_running",] == 0


def submit(tab, field, text):
    tab.fill(field, text)
    tab.press(field, "Enter")


def wide_site(serve, count, wait):
    """A home page, a broken link, and pages that each `wait` before they answer."""

    def page(request):
        wait(request)
        return f'<title>{MARKUP}</title>{prose(request.path)}<a href="/">home</a>'

    links = "".join(f'<a href="/{n}">{n}</a>' for n in range(count))
    home = f'<title>{MARKUP}</title><a href="/missing">x</a>{links}'
    return serve({"/": home, "/missing": Reply(status=404), "/robots.txt": Reply(status=404)}, default=page)


def test_watching_and_steering_a_crawl(serve, opic, tab):
    site, target = wide_site(serve, 2000, lambda _: time.sleep(0.3)), Target(opic.store)
    crawl = opic.start(site.url, {"OPIC_RETRY_DELAY": 0.1})
    wait_until(lambda: site.paths)
    tab.goto(opic.console()[0].strip())
    expect(tab.locator("#state")).to_have_text("running")
    expect(tab.locator("#pages")).to_contain_text(MARKUP)
    expect(tab.locator("#causes")).to_contain_text("404")
    assert tab.locator("img").count() == 0

    submit(tab, "[name=rate]", "fast")
    expect(tab.locator("#message")).to_contain_text("Rate takes")
    tab.fill("[name=rate]", "")
    controls.set_values(target, {"rate": "1"})
    submit(tab, "[name=bandwidth]", "2mb")
    expect(tab.locator("#message")).to_have_text("Limited the bandwidth to 2.0 MB a second.")
    expect(tab.locator("[name=bandwidth]")).to_have_value("2MB")
    expect(tab.locator("[name=rate]")).to_have_value("1")
    assert controls.current(target).rate == 1
    submit(tab, "[name=rate]", "")
    expect(tab.locator("#message")).to_have_text("Lifted the rate limit.")

    (gone := serve({})).stop()
    refusing = gone.url
    submit(tab, "#add input", refusing)
    expect(tab.locator("#causes")).to_contain_text("connection_failedfailing1 site")
    submit(tab, "#explain input", refusing)
    expect(tab.locator("#explanation dd").first).to_contain_text("Its site fails with connection_failed.")
    tab.get_by_text("Sites", exact=True).click()
    expect(tab.locator("#sites tr", has_text=refusing)).to_contain_text("set aside at")

    tab.click("#pause")
    expect(tab.locator("#state")).to_have_text("paused")
    tab.click("#pause")
    site.stop()
    expect(tab.locator("#notices")).to_contain_text("No site answers any more")

    questions, button = [], tab.locator("#sites tr", has_text=site.url).get_by_role("button")
    tab.on(
        "dialog",
        lambda dialog: (dialog.accept if questions else dialog.dismiss)() or questions.append(dialog),
    )
    with tab.expect_event("dialog"):
        button.click()
    wait_until(lambda: tab.title() and questions)
    assert "the only site with work" in questions[0].message and not controls.current(target).blocked
    button.click()
    expect(tab.locator("#message")).to_contain_text(f"Blocked {site.host}.")
    expect(button).to_have_text("Unblock")
    expect(button).to_be_focused()
    expect(tab.locator("#state")).to_have_text("incomplete")
    expect(tab.locator("#notices")).to_contain_text("blocked=false lifts a block")
    assert "Incomplete" in crawl.wait().stderr


def test_browsing_and_steering_a_swarm(serve, opic, tab):
    gate = threading.Event()
    site = wide_site(serve, 120, lambda request: int(request.path[1:]) < 3 or gate.wait())
    swarm = Workers(opic, f"{shared_redis().url}?crawl={secrets.token_hex(6)}&partitions=4")
    worker = swarm.start("one", site.url)
    wait_until(lambda: "/3" in site.paths)
    address = opic.console("--store", swarm.stores["one"])[0].strip()
    tab.goto(address)
    tab.click("#pause")
    expect(tab.locator("#workers td").nth(1)).to_have_text("paused")
    expect(tab.locator("#workers [data-heading=Slots]")).to_have_text("4")
    expect(tab.locator("#slots .member0")).to_have_count(4)

    tab.locator("#causes tr", has_text="http_404").get_by_role("link").click()
    expect(tab.locator("tbody a")).to_have_text([f"{site.url}/missing"])
    tab.click("tbody a")
    expect(tab.locator("#incoming tbody a")).to_have_text([f"{site.url}/"])
    tab.click("#incoming tbody a")
    expect(tab.locator("#text h3")).to_have_text(MARKUP)
    expect(tab.locator("#outgoing")).to_contain_text("15 shown of 121")
    tab.goto(f"{address}#/pages?site={site.host}")
    expect(tab.locator(".pager")).to_contain_text("shown of 122")
    with tab.expect_download() as download:
        tab.get_by_text("Download CSV").click()
    assert len({line.split(",")[0] for line in download.value.path().read_text().splitlines()[1:]}) == 122

    submit(tab, "#explain input", "http://127.8.0.1/unseen")
    expect(tab.locator("#explanation")).to_contain_text("it would be excluded by the rule scope")
    submit(tab, "#explain input", f"{site.url}/unseen")
    expect(tab.locator("#explanation")).to_contain_text("Never seen: no link")
    tab.goto(f"{address}#/search?q=onerror")
    expect(tab.locator("#hits")).to_contain_text("Only the pages that the worker one fetched")
    expect(tab.locator("#hits h3").first).to_have_text(MARKUP)
    tab.get_by_text("Changes").click()
    expect(tab.locator("#changes")).to_contain_text("once it is merged")

    tab.goto(f"{address}#/site?site={site.url}")
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.locator('tr[data-key="/*"]').get_by_text("Set aside").click()
    expect(tab.locator('tr[data-key="/*"]')).to_contain_text("set aside by hand")
    gate.set()
    tab.click("#pause")
    expect(tab.locator("#state")).to_have_text("finished")
    assert "Finished" in worker.wait().stderr
    submit(tab, "#explain input", f"{site.url}/119")
    expect(tab.locator("#explanation")).to_contain_text("family='/*' fetch=always")
    assert "steered" in swarm.opic.run("merge", swarm.stores["one"]).output + opic.run("status").stdout
