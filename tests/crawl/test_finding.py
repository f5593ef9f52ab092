"""Links, redirects, sitemaps, traps and sweeps."""

import gzip

import pytest

from crawler.web.sitemaps import MAX_SITEMAP_BYTES
from tests.support import Reply, page, redirect
from tests.support.pdfs import pdf
from tests.support.site import Site


def test_links_are_resolved_as_a_browser_would(serve, opic):
    site = serve(default=lambda _: page())
    site.routes["/"] = (
        '<base href="/in/"><link rel="canonical" href="canon">'
        '<meta http-equiv="refresh" content="0;url=next">'
        '<map><area href="area"></map><iframe src="frame"></iframe>'
        '<a href="a#x">1</a><a href="a?utm_source=x">2</a>'
        '<a href="file:///etc/passwd">3</a><a href="mailto:a@a.test">4</a><a href="/gbk">5</a>'
        '<a href="/%7Ea%2Fb?z=1&a=[2]|">6</a>'
        + "<div>" * 5000
        + '<a href="deep">7</a></html><a href="after">8</a>'
    )
    site.routes["/gbk"] = Reply(
        '<a href="/中?q=文">x</a>'.encode("gbk"), headers={"Content-Type": "text/html;charset=gbk"}
    )
    opic.crawl(site.url)
    inside = [f"/in/{name}" for name in ("canon", "next", "area", "frame", "a", "deep", "after")]
    assert sorted(site.paths) == sorted(["/", "/gbk", "/%E4%B8%AD?q=%CE%C4", "/%7Ea%2Fb?z=1&a=[2]|", *inside])


def test_redirects(serve, opic):
    outside = serve(default=page())

    def needs_cookie(request):
        return (
            page()
            if request.headers["Cookie"] == "ok=1"
            else redirect("/cookie", headers={"Set-Cookie": "ok=1"})
        )

    site = serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /secret",
            "/": page(
                "/a", "/b", "/target", "/out", "/sly", "/loop", "/cookie", "/file", "/endless/0", "/utf"
            ),
            "/a": redirect("/target", 301),
            "/b": redirect("/a", 307),
            "/target": page(),
            "/out": redirect(outside.url),
            "/sly": redirect("/secret"),
            "/loop": redirect("/loop2"),
            "/loop2": redirect("/loop"),
            "/cookie": needs_cookie,
            "/file": redirect("file:///etc/passwd"),
            "/utf": redirect("/é"),
            "/%C3%A9": page(),
        },
        default=lambda request: redirect(f"/endless/{int(request.path[9:]) + 1}"),
    )
    opic.crawl(site.url)
    rows = {url.removeprefix(site.url): row for url, row in opic.rows("--all").items()}
    assert not outside.connections and "/secret" not in site.paths
    assert [site.paths.count(path) for path in ("/target", "/a", "/loop", "/loop2", "/cookie")] == [
        1,
        1,
        1,
        1,
        2,
    ]
    assert sum(path.startswith("/endless") for path in site.paths) == 21
    assert rows["/a"]["redirect_to"] == site.url + "/target"
    assert rows["/cookie"]["state"] == rows["/%C3%A9"]["state"] == "fetched"
    assert (rows["/loop2"]["reason"], rows["/file"]["reason"]) == ("redirect_loop", "bad_redirect")
    opic.verify()


def test_the_scope_follows_a_seeds_redirect(serve, opic):
    new = serve({"/": page("/a"), "/a": page()})
    old = serve({"/": redirect(new.url, 301)}, address=new.address)
    opic.crawl(old.url)
    assert new.paths == ["/", "/a"]


def test_sitemaps_are_judged_by_their_bytes(serve, opic, tmp_path):
    site = serve(default=lambda _: page())

    def listing(root, record, *paths):
        return (
            f"<{root}>"
            + "".join(f"<{record}><loc>{site.url}{p}</loc></{record}>" for p in paths)
            + f"</{root}>"
        )

    bomb = '<!DOCTYPE x [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;"><!ENTITY f SYSTEM "file:///etc/passwd">]>'
    site.routes |= {
        "/robots.txt": f"Sitemap: {site.url}/index\nSitemap: /moved\nSitemap: /nest/0\nSitemap: /none",
        "/index": listing("sitemapindex", "sitemap", "/index", "/zipped", "/coded", "/text", "/rss", "/bomb"),
        "/zipped": Reply(gzip.compress(listing("urlset", "url", "/p1").encode())),
        "/coded": Reply(
            gzip.compress(listing("urlset", "url", "/p2").encode()), headers={"Content-Encoding": "gzip"}
        ),
        "/text": f"{site.url}/p3\nhttp://outside.test/\n",
        "/rss": f"<rss><channel><item><link>{site.url}/p4</link></item></channel></rss>",
        "/moved": redirect("/atom"),
        "/atom": f'<feed><entry><link href="{site.url}/p5"/></entry></feed>',
        "/bomb": bomb + listing("urlset", "url", "/p6", "/x&f;"),
        "/none": Reply(status=404),
        **{f"/nest/{n}": listing("sitemapindex", "sitemap", f"/nest/{n + 1}") for n in range(50)},
    }
    assert "sitemap_limit 1" in opic.crawl(site.url).stderr
    assert set(opic.rows()) == {site.url + path for path in ("/", "/x&f;", *(f"/p{n}" for n in range(1, 7)))}
    assert site.paths.count("/index") == 1 and "/nest/6" not in site.paths
    site.log.clear()
    opic.crawl(site.url, sitemaps="false", store=tmp_path / "other")
    assert site.paths == ["/"]


def test_html_that_is_not_kept_is_still_followed(serve, opic):
    pdf = Reply(b"%PDF-1.4", headers={"Content-Type": "application/pdf"})
    site = serve({"/": page("/more"), "/more": page("/a.pdf"), "/a.pdf": pdf})
    opic.crawl(site.url, types="pdf")
    assert list(opic.rows()) == [site.url + "/a.pdf"]
    opic.verify()


class Mute(Site):
    def handle(self, connection):
        connection.sendall(b"SSH-2.0\r\n")


def test_a_sweep_seeds_what_answers(serve, opic):
    first = serve({"/": page("/a"), "/a": page()}, address="127.0.5.1")
    second = serve({"/": page()}, address="127.0.5.3", port=first.port)
    beyond = serve({"/": page()}, address="127.0.5.4", port=first.port)
    with Mute(address="127.0.5.2", port=first.port) as mute:
        opic.crawl(sweep=f"127.0.5.1-127.0.5.3:{first.port}", settings={"OPIC_SWEEP_RATE": 2})
    assert set(opic.rows("--all")) == {first.url + "/", first.url + "/a", second.url + "/"}
    assert mute.connections == 1 and not beyond.connections
    assert second.log[0].start - first.log[0].start >= 0.9


@pytest.mark.parametrize("workers", [0, 1])
def test_the_links_in_an_embedded_pdf_are_followed_within_the_scope(serve, opic, workers):
    outside, as_pdf = serve(), {"Content-Type": "application/pdf"}
    links = ["appendix#part", outside.url + "/", "mailto:a@a.test"]
    site = serve(
        {
            "/": page("/broken.pdf", "/closed.pdf", text='<object data="/d/agenda.pdf"></object>'),
            "/d/agenda.pdf": Reply(pdf([("Agenda", 700)], links=links), headers=as_pdf),
            "/d/appendix": page(),
            "/broken.pdf": Reply(b"%PDF-1.4 /URI", headers=as_pdf),
            "/closed.pdf": Reply(pdf([], links=["/no"]), headers=as_pdf | {"X-Robots-Tag": "nofollow"}),
        }
    )
    assert "Finished" in opic.crawl(site.url, {"OPIC_WORKERS": workers}).stderr
    assert sorted(site.paths) == sorted(site.routes)
    assert outside.connections == 0


def test_a_sitemap_that_is_cut_short_gives_its_start_and_is_reported(serve, opic):
    site = serve({"/": page(), "/first": page()})
    entries = [f"<url><loc>{site.url}{path}</loc></url>" for path in ("/first", "/last")]
    site.routes["/sitemap.xml"] = "<urlset>" + (" " * MAX_SITEMAP_BYTES).join(entries)
    said = opic.crawl(site.url).stderr
    assert "Incomplete" in said
    assert "Read only in part: 1 sitemap" in said
    assert set(opic.rows()) == {site.url + "/", site.url + "/first"}
