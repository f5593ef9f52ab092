"""Archiving a site with what its pages need, as a user does."""

import io

from warcio.archiveiterator import ArchiveIterator

from crawler.swarm.admin.merge import merge
from tests.support import Reply, page, redirect
from tests.support.needs import need_program


def typed(body, kind, **headers):
    return Reply(body, headers={"Content-Type": kind, **headers})


def archived(opic, *flags, **options):
    data = opic.run("export", "--format", "warc", *flags, **options).data
    return {
        record.rec_headers["WARC-Target-URI"]: record.content_stream().read()
        for record in ArchiveIterator(io.BytesIO(data))
        if record.rec_type in ("response", "revisit")
    }


def test_a_site_is_archived_whole_and_kept_fresh(opic, serve, tmp_path):
    site = serve()
    image = typed(b"GIF89a", "image/gif", **{"X-Robots-Tag": "noindex"})
    cdn = serve(
        {
            "/robots.txt": typed("User-agent: *\nDisallow: /secret\nSitemap: /map.xml", "text/plain"),
            "/a.css": typed('@import "b.css"; p{background:url(old.gif)}', "text/css"),
            "/b.css": typed('@import "a.css"; @font-face{src:url(font)}', "text/css"),
            "/font": redirect("/font.woff2"),
            "/big.gif": typed(b"x" * 20_000, "image/gif"),
        },
        default=image,
        address=site.address,
    )
    private = serve()
    images = [
        "/own.gif",
        f"{cdn.url}/secret.gif",
        f"{cdn.url}/big.gif",
        f"{private.url}/i.gif",
        "/missing.gif",
    ]
    home = page(
        "/second",
        f"{cdn.url}/outside",
        text="".join(f'<img src="{url}">' for url in images) + "Herons",
        head=f'<link rel=stylesheet href="{cdn.url}/a.css">',
    )
    site.routes |= {
        "/": lambda request: (
            Reply(status=304) if request.headers["If-None-Match"] else Reply(home, headers={"ETag": '"1"'})
        ),
        "/second": page(text='<img src="/second.gif">Egrets'),
        "/own.gif": image,
        "/second.gif": image,
    }
    limits = {"DOWNLOAD_MAXSIZE": 10_000}
    of_home = {f"{site.url}/", f"{site.url}/own.gif"} | {
        f"{cdn.url}/{name}" for name in ("a.css", "b.css", "old.gif", "font", "font.woff2")
    }

    result = opic.crawl(site.url, limits, assets="true", max_pages=1)
    assert "Reached max_pages: 1 page " in result.output
    assert archived(opic).keys() == of_home
    assert sorted(cdn.paths) == ["/a.css", "/b.css", "/big.gif", "/font", "/font.woff2", "/old.gif"]
    assert not private.log

    opic.crawl(settings=limits)
    status = opic.run("status", "--json").json()
    assert (status["fetched"], status["duplicates"], status["failed"]) == (2, 0, 0)
    assert status["assets"] == {"fetched": 6, "redirected": 1, "failed": 2, "excluded": 2}
    assert status["verdict"]["complete"]
    assert opic.rows("--all").keys() == {f"{site.url}/", f"{site.url}/second", f"{cdn.url}/outside"}
    assert len(opic.run("top", "--json").json()) == 2
    assert archived(opic, "--top", 1).keys() == of_home

    cdn.routes["/a.css"] = typed("p{background:url(new.gif)}", "text/css")
    opic.crawl(settings=limits, mode="refresh")
    held = archived(opic)
    assert b"new.gif" in held[f"{cdn.url}/a.css"]
    assert f"{cdn.url}/new.gif" in held
    assert opic.run("changes", "--json").json_lines() == []
    opic.verify()

    merge([opic.store], tmp_path / "merged", lambda *_: None)
    assert archived(opic, store=tmp_path / "merged").keys() == held.keys()
    assert len(opic.rows(store=tmp_path / "merged")) == 2


def test_assets_are_added_to_an_existing_store(opic, serve):
    site = serve(
        {"/": page("/i.gif", text='<img src="i.gif"><img src="j.gif">')},
        default=typed(b"GIF89a", "image/gif"),
    )
    opic.crawl(site.url)
    site.log.clear()
    opic.crawl(assets="true")
    assert sorted(site.paths) == ["/i.gif", "/j.gif"]
    assert len(archived(opic)) == 3


def test_what_a_rendered_page_loads_is_archived(opic, serve):
    need_program("chromium", "chromium")
    script = (
        'fetch("/da" + "ta").then(r => r.text()).then(t => {document.body.append(t); new Image().src = t})'
    )
    site = serve(
        {"/": page(text=f"<script>{script}</script>"), "/data": typed("/late.gif", "text/plain")},
        default=typed(b"GIF89a", "image/gif"),
    )
    opic.crawl(site.url, assets="true", render="always")
    assert archived(opic).keys() == {site.url + path for path in ("/", "/data", "/late.gif")}


def test_an_asset_stays_only_while_a_stored_copy_needs_it(opic, serve):
    def night(number, **options):
        images = f'<link rel="stylesheet" href="/s.css?v={number}"><img src="/shared.gif?v={number}">'
        site.routes["/"] = page("/other", text=f"Night {number}. {images}")
        opic.crawl(site.url, assets="true", mode="refresh" if site.log else "discover", **options)
        return sorted(url.removeprefix(site.url) for url in archived(opic) if "?v=" in url)

    def of(*numbers):
        return sorted(
            f"/{name}?v={number}" for name in ("s.css", "in.gif", "shared.gif") for number in numbers
        )

    site = serve(default=lambda request: typed(f"GIF89a{request.path}", "image/gif"))
    site.routes["/s.css"] = lambda request: typed(
        f"p{{background:url(in.gif{request.path[6:]})}}", "text/css"
    )
    site.routes["/other"] = page(text='<img src="/shared.gif?v=1">')
    night(1, versions=0)
    assert night(2) == sorted([*of(2), "/shared.gif?v=1"])
    assert night(1, versions=1) == of(1, 2)
    opic.verify()


def test_the_status_when_only_a_linked_asset_is_left(opic, serve):
    site = serve({"/": page("/i.gif", text='<img src="/i.gif">')}, default=typed(b"GIF89a", "image/gif"))
    opic.crawl(site.url, assets="true")
    opic.run("delete", f"{site.url}/")
    status = opic.run("status", "--json").json()
    assert (status["fetched"], status["assets"]) == (0, {"fetched": 1})
