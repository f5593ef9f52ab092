"""Crawls of sites with a login form. One crawl covers many sites, as each is on its own."""

import contextlib
import itertools
from urllib.parse import quote

import pytest

from crawler.api import open_store
from crawler.store.store import Store
from tests.private.members import PASSWORD, SIGN_OUTS, Members
from tests.support import Reply, page
from tests.support.needs import need_program, swarm_flags
from tests.support.product import Opic, wait_until
from tests.support.replies import redirect
from tests.support.site import Site

STRANGERS = ["redirect", "form", 401, 403, 404, "script", "public"]
ENV = {"PASSWORD": PASSWORD, "WRONG": "wr0ng-password"}


def write_file(opic, sites, tables, top="", settings=""):
    seeds = [one.site.url for one in sites]
    text = f"seeds = {seeds}\n{top}\n[settings]\nDOWNLOAD_DELAY = 0\n{settings}\n{''.join(tables)}"
    (file := opic.store.with_name("crawl.toml")).write_text(text)
    return file


def bodies(opic):
    with open_store(opic.store) as store:
        return {one.url: one.body().decode(errors="replace") for one in store.pages()}


def has_everything(members, stored):
    paths = ["/", "/listed", *members.articles]
    return all("For members" in stored.get(members.site.url + path, "") for path in paths)


@pytest.fixture(scope="module")
def lapsing(tmp_path_factory):
    """A crawl and a bare refresh, in each of which every site forgets its session half way."""
    with contextlib.ExitStack() as stack:
        opic = stack.enter_context(contextlib.closing(Opic(tmp_path_factory.mktemp("lapsing"))))
        kinds = [kind for kind in itertools.product(STRANGERS, (True, False)) if kind != ("public", False)]
        serve = lambda **options: stack.enter_context(Site(**options))  # noqa: E731
        sites = {kind: Members(serve, kind[0], ["/3"], menu=kind[1]) for kind in kinds}
        file = write_file(opic, sites.values(), [one.table() for one in sites.values()])
        first = opic.run("crawl", "--config", file, "-L", "DEBUG", env=ENV)
        stored = bodies(opic)
        for members in sites.values():
            members.lapse_in = 5  # with four at a time, a page has by then shown that the password works
        second = opic.run(
            "crawl", "--mode", "refresh", "--workers", 2, "-s", "CONCURRENT_REQUESTS_PER_DOMAIN=4", env=ENV
        )
        yield opic, sites, stored, first.output, second.output


def test_a_lapsed_session_is_renewed_once_and_no_page_is_lost(lapsing):
    opic, sites, stored, *outputs = lapsing
    refreshed = bodies(opic)
    assert [kind for kind, one in sites.items() if not has_everything(one, stored)] == []
    assert [kind for kind, one in sites.items() if not has_everything(one, refreshed)] == []
    assert all("For members" in body for body in refreshed.values())
    assert {kind: one.posts for kind, one in sites.items()} == {kind: ["/session"] * 4 for kind in sites}
    assert all("Finished" in output for output in outputs)


def test_nothing_signs_out(lapsing):
    opic, sites, *_ = lapsing
    site = sites["form", True].site
    assert not {path for one in sites.values() for path in one.site.paths} & set(SIGN_OUTS)
    assert "/bye" in site.paths
    assert "would sign the crawler out" in opic.run("explain", site.url + SIGN_OUTS[-1]).stdout


def test_no_secret_is_kept_or_shown(lapsing):
    opic, sites, stored, *outputs = lapsing
    warc = opic.run("export", "--format", "warc").data
    assert b"X-Session: REDACTED" in warc and b"set-cookie" not in warc.lower()
    assert all("<!-- REDACTED REDACTED REDACTED -->" in body for body in stored.values())
    with Store(opic.store) as store:  # headers are compressed, and not all of them are exported
        heads = b"".join(store.contents.headers(store.pages[at + 1]) for at in range(store.pages.count))
    assert b"video/mp4" in heads
    everything = heads + b"".join(
        [warc, *map(str.encode, outputs), *(one.read_bytes() for one in opic.store.iterdir())]
    )
    secrets = [PASSWORD, quote(PASSWORD), "s3cret", *(one for site in sites.values() for one in site.issued)]
    assert not [secret for secret in secrets if secret.encode() in everything]


def test_a_wrong_password_is_tried_once_and_other_sites_go_on(opic, serve):
    right, told, changed, closed = (Members(serve) for _ in range(4))
    untold, forbidding, broken, elsewhere = (Members(serve, "form") for _ in range(4))
    untold.site.routes["/session"] = "<p>Thank you.</p>"
    forbidding.site.routes["/session"] = Reply(status=403)
    broken.site.routes["/session"] = Reply(status=500)
    right.site.routes["/enter"] = [Reply(status=503), right.site.default]
    thief = serve()
    elsewhere.site.routes["/enter"] = f'<form action="{thief.url}"><input name=u><input name=p type=password>'
    changed.extra["/change"] = lambda _: setattr(changed, "password", "new") or changed.sessions.clear()
    closed.extra = {f"/admin/{n}": [Reply(status=403), redirect("/enter")][n % 2] for n in range(8)}
    wrong = [told, untold, forbidding, broken]
    sites = [right, changed, closed, elsewhere]
    tables = [one.table() for one in sites] + [one.table("WRONG") for one in wrong]
    file = write_file(
        opic, sites + wrong, tables, settings="CONCURRENT_REQUESTS_PER_DOMAIN = 4\nOPIC_RETRY_DELAY = 0.1"
    )
    result = opic.run("crawl", "--config", file, "--workers", 2, env=ENV, check=False)

    assert [len(one.posts) for one in wrong] == [1] * 4
    assert (len(right.posts), len(closed.posts), len(changed.posts)) == (1, 1, 2)
    assert not thief.log and f'add form_host = "{thief.host}"' in result.stderr
    stored = bodies(opic)
    assert has_everything(right, stored) and has_everything(closed, stored)
    assert all("For members" in body for body in stored.values())
    assert result.status == 1 and "wr0ng" not in result.output
    assert (
        f"Cannot sign in to {told.site.host}: the form at {told.site.url}/enter did not accept"
        in result.stderr
    )
    assert result.stderr.count("Cannot sign in") == 6

    # Their pages have stayed queued.
    write_file(opic, [told], [told.table()])
    opic.run("crawl", env=ENV)
    assert has_everything(told, bodies(opic))


def test_a_continuous_crawl_signs_in_again_after_one_refusal(opic, serve):
    members, wrong = Members(serve, lapse_at=["/3"]), Members(serve)
    members.site.routes["/session"] = [members.site.default, redirect("/enter"), members.site.default]
    tables = [members.table(), wrong.table("WRONG")]
    file = write_file(opic, [members, wrong], tables, 'mode = "continuous"', "OPIC_RETRY_DELAY = 0.1")
    crawl = opic.spawn("opic", "crawl", "--config", file, "--store", opic.store, env=ENV)
    wait_until(lambda: len(members.posts) == 3 and has_everything(members, bodies(opic)))
    assert "It is tried again later" in crawl.stderr and len(wrong.posts) == 1


def test_a_mostly_public_site_is_signed_in_to_again_and_again(opic, serve):
    members = Members(serve, lapse_at=["/1", "/3", "/5"], menu=False)
    public = {f"/about{number}": page(f"/{number}") for number in range(6)}
    members.site.routes |= public | {"/": page("/about0")}
    members.unlinked = {f"/{n}": page(f"/about{(n + 1) % 6}", text=f"For members: {n}") for n in range(6)}
    result = opic.run("crawl", "--config", write_file(opic, [members], [members.table()]), env=ENV)
    assert "Finished" in result.stderr and has_everything(
        members, bodies(opic) | {f"{members.site.url}/": "For members"}
    )
    assert len(members.posts) == 4


def test_single_sign_on_and_the_sites_delay(opic, serve):
    provider, members = Members(serve), Members(serve, pages=1)
    provider.site.routes["/session"] = lambda request: (
        redirect(f"{members.site.url}/back") if b"pw=s3cret" in request.body else Reply(status=403)
    )
    members.site.routes["/enter"] = redirect(f"{provider.site.url}/enter")
    members.site.routes["/back"] = lambda _: redirect(
        "/", headers={"Set-Cookie": f"id={members.open_session()}"}
    )
    table = (
        members.table().replace(", fields", f', form_host = "{provider.site.host}", fields') + "delay = 0.1"
    )
    opic.run("crawl", "--config", write_file(opic, [members], [table]), env=ENV)
    assert has_everything(members, bodies(opic)) and provider.site.paths == ["/enter", "/session"]
    assert all(b.start - a.start >= 0.09 for a, b in itertools.pairwise(members.site.log))


def test_assets_and_a_rendered_page_stay_signed_in(opic, serve):
    need_program("chromium", "chromium")
    members = Members(serve, "form", ["/data", "/logo.png"], pages=0)
    other_port = serve(
        default=Reply(b"PNG", headers={"Content-Type": "image/png"}), address=members.site.address
    )
    script = f"""
        fetch('/logout'); fetch('/leave?t=1'); fetch('{other_port.url}/count', {{credentials: 'include'}});
        fetch('/delete', {{method: 'POST', body: new URLSearchParams('all=1')}});
        fetch('/data').then(r => r.text()).then(text => document.body.insertAdjacentHTML('beforeend', text));
    """
    images = f'<img src="/logo.png"><img src="/icon"><img src="{other_port.url}/logo.png">'
    members.extra = {"/app": page(text=f"{images}<script>{script}</script>")}
    members.unlinked = {
        "/data": Reply('<p>Private data.</p><a href="/drawn">Sign out</a>'),
        "/logo.png": Reply(b"\x89PNG private", headers={"Content-Type": "image/png"}),
    }
    file = write_file(opic, [members], [members.table()], top='assets = true\nrender = "always"')
    opic.run("crawl", "--config", file, env=ENV)
    assert "Private data." in bodies(opic)[f"{members.site.url}/app"]
    assert opic.run("cat", f"{members.site.url}/logo.png").data == b"\x89PNG private"
    assert members.posts == ["/session"] * 3
    assert not {*SIGN_OUTS, "/drawn"} & set(members.site.paths)
    assert {"/count", "/logo.png"} <= set(other_port.paths)
    assert not [request for request in other_port.log if request.headers["Cookie"]]


def test_a_swarm_signs_in(opic, serve):
    members = Members(serve)
    file = write_file(opic, [members], [members.table()])
    opic.run("crawl", "--config", file, *swarm_flags(), env=ENV)
    assert has_everything(members, bodies(opic)) and members.posts == ["/session"]
