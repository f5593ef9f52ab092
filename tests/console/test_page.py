from http.client import HTTPConnection

from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from crawler.service import controls
from crawler.service.backend import Target
from tests.support.needs import need_program
from tests.support.product import wait_until
from tests.support.replies import Reply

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

    for path in ("/", "/metrics", "/api/status", "/api/rankings", f"/api/status?token={token}"):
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


def test_watching_and_steering_in_a_browser(serve, opic):
    chromium = need_program("chromium", "chromium")
    links = "".join(f'<a href="/{n}">{n}</a>' for n in range(500))
    site = serve({"/": f"<title>{MARKUP}</title>{links}"}, default=Reply(status=404, delay=0.5))
    added = serve({"/": "added"})
    crawl = opic.start(site.url)
    wait_until(lambda: site.paths)
    address = opic.console()
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        errors, requested = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requested.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address[0].strip())
        expect(page.locator("#state")).to_have_text("running")
        expect(page.locator("#pages")).to_contain_text(MARKUP)
        expect(page.locator("#causes")).to_contain_text("404")
        assert page.locator("img, a").count() == 0

        def submit(field, text):
            page.fill(field, text)
            page.press(field, "Enter")

        submit("#add input", added.url)
        wait_until(lambda: added.paths)
        submit("[name=rate]", "fast")
        expect(page.locator("#message")).to_contain_text("rate takes")
        submit("[name=rate]", "7")
        wait_until(lambda: controls.current(Target(opic.store)).rate == 7)
        page.click("#pause")
        expect(page.locator("#state")).to_have_text("paused")
        page.locator("#sites tr", has_text=site.host).get_by_text("Block").click()
        expect(page.locator("#rules")).to_contain_text(f"{site.host}: blocked")
        submit("#explain input", site.url + "/unknown")
        expect(page.locator("#explanation")).to_contain_text("its site is blocked")
        page.click("#stop")
        expect(page.locator("#state")).to_have_text("stopped")
    assert "Stopped" in crawl.wait().stderr
    assert errors == []
    assert all(url.startswith(f"http://{address[1]}/") for url in requested)
