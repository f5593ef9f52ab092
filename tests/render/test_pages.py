import re
from base64 import b64encode

import pytest

from tests.render.mixed import FILL, SHELL, data, mixed_web, script
from tests.support.product import ROOT
from tests.support.replies import Reply, page, redirect

pytestmark = pytest.mark.usefixtures("chromium")


def body(opic, url):
    return opic.run("cat", url).stdout


def test_auto_finds_all_of_a_mixed_web_and_remembers(serve, opic):
    routes, words, static = mixed_web()
    site = serve(routes)
    result = opic.crawl(site.url, {"LOG_LEVEL": "INFO", "CONCURRENT_REQUESTS_PER_DOMAIN": 4}, render="auto")
    rows = opic.rows()
    assert set(rows) == {site.url + path for path in words}
    assert all(site.paths.count(path) == 1 for path in words)
    dynamic = words.keys() - static
    assert {url for url, row in rows.items() if row["rendered"]} == {site.url + path for path in dynamic}
    assert all(words[path] in body(opic, site.url + path) for path in dynamic)
    assert int(re.search(r"'opic/renderings': (\d+)", result.stderr)[1]) == len(dynamic) + 1
    opic.verify()

    routes["/docs/new"] = routes["/docs/0"].replace("<p>", "<p>New. ")
    result = opic.crawl(site.url + "/docs/new", {"LOG_LEVEL": "INFO"})
    assert "/docs/new" in site.paths
    assert "playwright/" not in result.stderr


def test_the_guides_example(serve, opic):
    guide = (ROOT / "docs/javascript.md").read_text()
    site = serve({"/": SHELL, "/app.js": script(FILL % "root"), "/api/": data("Hello from a script")})
    for line in re.search(r"```sh\n(.*?)```", guide, re.S)[1].splitlines():
        words = line.replace("https://app.example", site.url).split()
        result = opic.spawn(*words, cwd=opic.store.parent).wait()
    assert "Hello from a script" in result.stdout


def test_awkward_pages(serve, opic):
    def scripted(code):
        return f"<!doctype html><body><div id=root></div><script>{code}</script>"

    shadow = "root.attachShadow({mode: 'open'}).innerHTML = '<a href=/' + 'shadowed>in</a>'"
    legacy = "<meta charset=koi8-r><div id=root>Привет</div><script src=/legacy.js></script>"
    pages = {
        "/leaves": scripted("location.replace('/tar' + 'get')"),
        "/long": page(text="A whole article. " * 30, head="<script>location = '/el' + 'sewhere'</script>"),
        "/shadow": scripted(shadow),
        "/legacy": Reply(legacy.encode("koi8-r"), headers={"Content-Type": "text/html"}),
        "/restless": scripted("alert(1); setInterval(() => { root.append('tick '); fetch('/poll') }, 50)"),
        "/cookie": Reply(SHELL, headers={"Set-Cookie": "key=sesame"}),
        "/flaky": SHELL,
        "/blank1": SHELL,
        "/blank2": SHELL,
        "/huge": scripted("root.textContent = 'x'.repeat(300000)"),
    }
    site = serve(
        {
            **pages,
            **{
                path: Reply(path, headers={"Content-Type": "text/plain"})
                for path in ("/target", "/elsewhere", "/shadowed")
            },
            "/app.js": redirect("/real.js"),
            "/real.js": script(FILL % "root"),
            "/legacy.js": script("root.append(' мир и дружба')".encode("koi8-r")),
            "/api/cookie": lambda request: data(f"got {request.headers['Cookie']}"),
            "/api/flaky": [Reply(status=500), data("second time")],
        }
    )
    result = opic.crawl([site.url + path for path in pages], {"DOWNLOAD_MAXSIZE": 200_000}, render="always")
    assert "Traceback" not in result.stderr
    rows = {url.removeprefix(site.url): row for url, row in opic.rows("--all").items()}
    assert rows["/leaves"]["redirect_to"] == site.url + "/target"
    assert rows["/huge"]["reason"] == "too_large"
    for path in pages.keys() - {"/leaves", "/huge"}:
        assert (rows[path]["state"], rows[path]["rendered"], rows[path]["duplicate_of"]) == (
            "fetched",
            True,
            None,
        )
    assert {"/elsewhere", "/shadowed"} < rows.keys()
    for path, text in {
        "/long": "A whole article.",
        "/legacy": "Привет мир и дружба",
        "/cookie": "got key=sesame",
        "/flaky": "second time",
    }.items():
        assert text in body(opic, site.url + path)
    assert site.paths.count("/real.js") == 1
    assert site.paths.count("/poll") <= 5


@pytest.mark.parametrize("browser", [None, "chromium"])  # the headless shell if it is there; the whole one
def test_the_browser_reaches_only_what_the_crawl_may(serve, opic, browser):
    private, allowed = serve(default="secret"), serve({"/lib.js": script("document.title = 'from' + 'lib'")})
    html = f"""<!doctype html><link rel=preconnect href={private.url}><link rel=prefetch href={private.url}/p>
    <link rel=stylesheet href=/style.css><img src=/image.png><video src=/film.mp4 autoplay></video>
    <script src={allowed.url}/lib.js></script><script src={private.url}/s.js></script>
    <script type=speculationrules>{{"prefetch": [{{"urls": ["{private.url}/guess"]}}]}}</script>
    <a id=out rel=nofollow target=_blank href={private.url}/window>out</a><p>Text</p><script>
    for (const url of ['{private.url}/f', '/bounce', '/hidden/data', '/api']) fetch(url).catch(() => 0);
    fetch('/api', {{method: 'DELETE'}}).catch(() => 0);
    new FontFace('f', 'url(/font.woff)').load().catch(() => 0);
    new WebSocket('ws://{private.host}/ws'); new EventSource('{private.url}/events');
    navigator.sendBeacon('{private.url}/beacon'); window.open('{private.url}/popup'); out.click();
    navigator.serviceWorker.register('/worker.js');
    new Worker(URL.createObjectURL(new Blob(["fetch('{private.url}/w'); new WebSocket('ws://{private.host}')"])));
    </script>"""
    robots = Reply("User-agent: *\nDisallow: /hidden", headers={"Content-Type": "text/plain"})
    site = serve({"/": html, "/robots.txt": robots, "/bounce": redirect(private.url), "/api": data("")})
    settings = {"OPIC_ALLOW_NETWORKS": allowed.address, "OPIC_CHROMIUM": browser}
    opic.crawl(f"http://ann:pw@{site.host}/", settings, render="always")
    assert "fromlib" in body(opic, site.url + "/")
    assert private.connections == 0
    assert sorted(site.paths) == ["/", "/api", "/bounce", "/style.css"]
    assert {request.headers["Authorization"] for request in site.log} == {
        "Basic " + b64encode(b"ann:pw").decode()
    }
    assert [request.headers["Authorization"] for request in allowed.log] == [None]
    assert all(request.headers["User-Agent"].startswith("opic/") for request in site.log + allowed.log)


def test_a_pages_requests_use_the_proxy_and_the_crawls_certificates(serve, opic, proxy, ca):
    site = serve(
        {"/": SHELL, "/app.js": script(FILL % "root"), "/api/": data("Through the tunnel")}, tls=True
    )
    opic.crawl(site.url, render="always", env=proxy.env | ca.env)
    assert "Through the tunnel" in body(opic, site.url + "/")
    assert len(proxy.log) == site.connections


def test_no_page_sees_what_another_has_left(serve, opic):
    code = """(async () => {
      const found = [document.cookie, window.name, localStorage.a, sessionStorage.a];
      found.push(...await indexedDB.databases());
      const leave = () => { document.cookie = window.name = localStorage.a = sessionStorage.a = 'left' };
      leave(); onpagehide = leave; indexedDB.open('left');
      document.body.append(`${location.pathname} found [${found.filter(Boolean)}]`);
    })()"""
    site = serve({f"/{n}": f"<body><script>{code}</script>" for n in range(3)})
    said = opic.crawl(
        [site.url + path for path in site.routes], {"LOG_LEVEL": "INFO"}, render="always"
    ).stderr
    assert all(f"{path} found []" in body(opic, site.url + path) for path in site.routes)
    assert "'playwright/page_count': 1," in said
