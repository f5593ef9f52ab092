"""Cookies that public sites set while redirecting."""

from tests.private.test_credentials import HEADERS, crawl
from tests.private.test_signing_in import bodies
from tests.support import Reply, page
from tests.support.replies import redirect


def setting(cookie, target):
    return redirect(target, headers={"Set-Cookie": f"{cookie}; Path=/"})


def chain(serve, first, answer, routes):
    """Pages in a row, so that most come after `first`. `answer` may refuse a request for its cookies."""

    def lesson(request):
        number = int(request.path[1:] or 0)
        text = f"Lesson {number} of {request.headers['Host']} with [{request.headers['Cookie'] or ''}]."
        links = [first, "/closed", *([f"/{number + 1}"] if number < 6 else [])]
        return (number > 2 and answer(request.headers["Cookie"] or "", request.path)) or page(
            *links, text=text
        )

    return serve({"/closed": Reply(status=403), "/robots.txt": None, **routes}, default=lesson)


def lessons(opic, sites):
    stored = bodies(opic)
    return [[stored.get(f"{site.url}/{number}", "") for number in range(3, 7)] for site in sites]


def test_a_link_that_switches_the_language_changes_no_other_page(opic, serve):
    def itself(request):
        return page() if "es" in (request.headers["Cookie"] or "") else setting("site=es", request.path)

    switches = [
        ("/language?to=es", setting("language=es", "/")),
        ("/espanol", setting("s=0a1b2c3d4e5f", "/")),
        ("/switch/es", setting("s=0a1b2c3d4e5f", "/90")),
        ("/espanol", setting("L=2", "/es/")),
        ("/inicio", itself),
        ("/language?to=es", setting("language=es", "/")),
    ]
    sites = [chain(serve, path, lambda *_: None, {path: answer, "/es/": page()}) for path, answer in switches]
    crawl(opic, f'seeds = {[site.url for site in sites]}\n[sites."{sites[-1].host}"]\n{HEADERS}')
    *public, private = lessons(opic, sites)
    assert [all("with []" in text for text in texts) for texts in public] == [True] * len(public)
    assert all("with [theme=dark]" in text for text in private)
    assert f"{sites[4].url}/inicio" in opic.rows()


def test_a_site_that_needs_its_cookie_gets_it(opic, serve):
    def unless(cookie, refusal):
        return lambda sent, path: None if cookie in sent else refusal(path) if callable(refusal) else refusal

    accept = {"/accept": setting("ok=1", "/")}
    sites = [
        chain(serve, "/accept", unless("ok=1", Reply(status=403)), accept),
        chain(serve, "/accept", unless("ok=1", redirect("/")), accept),
        chain(serve, "/accept", unless("ok=1", "Enable cookies."), {"/accept": setting("ok=1", "/90")}),
        chain(serve, "/", unless("ok=1", lambda path: setting("ok=1", path)), {}),
        chain(serve, "/", unless("lang=en", lambda path: setting("lang=en", path)), {}),
        chain(serve, "/", unless("ok=1", redirect("/accept")), {"/accept": setting("ok=1", "/3")}),
        chain(serve, "/en", unless("lang=en", redirect("/")), {"/en": setting("lang=en", "/")}),
        chain(serve, "/", unless("lang=es", "Enable cookies."), {"/start": setting("lang=es", "/")}),
    ]
    opic.crawl([*(site.url for site in sites[:-1]), f"{sites[-1].url}/start"])
    assert [all("Lesson" in text for text in texts) for texts in lessons(opic, sites)] == [True] * len(sites)


def test_the_cookies_of_a_seeds_password_are_not_stored(opic, serve, tmp_path):
    site = serve({"/": Reply(page(), headers={"Set-Cookie": "sid=0123456789"})})
    handlers = {"http": "scrapy.core.downloader.handlers.http11.HTTP11DownloadHandler"}
    settings = {"DOWNLOAD_HANDLERS": handlers, "HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": tmp_path}
    opic.crawl(f"http://ann:pw@{site.host}", settings)
    warc = opic.run("export", "--format", "warc").stdout
    assert f"URI: {site.url}/" in warc and "sid=" not in warc
    assert opic.store.stat().st_mode & 0o077 == 0
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_a_credential_among_the_default_headers_signs_the_crawl_in(opic, serve):
    home = page("/logout", text='<a href="/7/delete" data-confirm="Sure?">x</a>')
    site = serve({"/": Reply(home, headers={"Set-Cookie": "sid=0123456789"})}, default=page())
    opic.crawl(site.url, {"DEFAULT_REQUEST_HEADERS": {"Cookie": "sid=1"}})
    warc = opic.run("export", "--format", "warc").stdout
    assert f"URI: {site.url}/" in warc and "sid=" not in warc and site.paths == ["/"]
