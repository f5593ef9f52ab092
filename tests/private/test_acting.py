"""What a signed-in crawl requests: no link that acts, and every other one as its site wrote it."""

import pytest

from crawler.web.avoided_links import read_links
from crawler.web.named_links import is_named
from tests.private.test_credentials import HEADERS, TOKEN, crawl
from tests.support import Reply, page
from tests.support.needs import need_program

SITE = "https://a.test"
LINKS = {
    "action": [
        '<a href="/7/delete" data-confirm="Sure?">',
        '<a href="/7/weg" data-turbo-confirm>',
        '<a href="/7/x" onclick="return window.confirm (\'Sure?\')">',
        '<a href="/7/y" class="button js-confirm">',
        '<a href="/post.php?action=trash&amp;_wpnonce=ab12cd34ef">',
        '<a href="/course?hide=3&amp;sesskey=QwErTyUiOp">',
        '<a href="/7/freigeben?token=0a1b2c3d4e">',
        '<a href="/7/up?t=declared-1">',
        '<a href="/7/down/declared-2">',
    ],
    "not_get": ['<a href="/8" data-method="DELETE" data-confirm="Sure?">', '<a href="/8/a" hx-post="/8/a">'],
    None: [
        '<a href="/9" data-turbo-method="delete"></a><a href="/9">',
        '<a href="/docs/delete">',
        '<a href="/b" data-method="get" data-confirm="false" class="confirmation-list">',
        '<a href="/list?page_token=0a1b2c3d4e">',
        '<a href="/list?token=0a1b2c3d4e" rel="next">',
        '<a href="/files/a.pdf?token=0a1b2c3d4e">',
        '<a href="/c?token=opened-with">',
        '<a href="/c?token=the-api-token">',
        '<a href="/c?annonce=1234567&amp;id=a-records-id">',
        '<a href="#" onclick="confirm(1)">',
    ],
}
FORMS = """<meta name="csrf-token" content="declared-1"><form method="post">
<input type="hidden" name="_token" value="declared-2"><input type="hidden" name="id" value="a-records-id">"""


@pytest.mark.parametrize("padding", ["", "<br>" * 31_000], ids=["with a tree", "too large for one"])
def test_which_links_act(padding):
    def rules(links):
        body = f"{FORMS}{'</a>'.join(links)}</a>{padding}".encode()
        found = read_links(body, "text/html", f"{SITE}/in?token=opened-with", ["the-api-token"])
        return [*found.avoided.values(), *[None] * len(found.others)]

    assert {rule: rules(links) for rule, links in LINKS.items()} == {
        rule: [rule] * len(links) for rule, links in LINKS.items()
    }


@pytest.mark.parametrize(
    ("path", "naming", "covering"),
    [
        (
            "/wiki/Sign-off",
            r"Sign-off .|Sign-off /wiki/|/wiki/Sign (?i)a\|b|sign-off",
            r". /wiki/.* /wiki/\w+",
        ),
        ("/item/7/delete", r"/item/\d+/(view|delete) [|]|delete$", r"/item/ /item/\d a\.test"),
        ("/w.php?id=wiki:a&do=logout", "do=logout", r"w\.php id=wiki: \?"),
        ("/logout?next=/", "/logout", "^https"),
    ],
)
def test_allow_must_name_a_link_to_let_it_in(path, naming, covering):
    patterns = f"{naming} {covering}".split()
    named = [one for one in patterns if is_named(one, SITE + path, lambda: f"{SITE}/w.php?id=wiki:start")]
    assert named == naming.split()


def test_avoided_links_are_recorded_and_can_be_let_in(opic, serve):
    acting = '<a href="/7/delete" data-confirm="Sure?">x</a><a href="/trash?_wpnonce=ab12cd34ef">x</a>'
    records = '<a href="/8" data-method="delete">x</a><a href="/9" data-method="delete">x</a>'
    links = "/list", "/Release_sign-off", ("/sys-exit", "exit")
    site = serve({"/": page(*links, text=acting + records), "/list": page("/8", "/7/delete")}, default=page())
    basic = serve({"/": page("/api/logout", text=acting)}, default=page())
    public = serve({"/": page(text=acting)}, default=page())
    seeds = [site.url, f"http://ann:pw@{basic.host}", public.url]
    text = f'seeds = {seeds}\n[sites."{site.host}"]\n{HEADERS}'
    summary = crawl(opic, text, "--workers", 2).stderr
    assert sorted(site.paths) == ["/", "/8", "/list"]
    assert basic.paths == ["/", "/api/logout"] and len(public.paths) == 3
    assert "7 (action 4, sign_out 2, not_get 1)" in summary
    told = opic.run("explain", f"{site.url}/7/delete", "--json").json()
    assert (told["rule"], told["referrers"]) == ("action", [f"{site.url}/"])

    crawl(opic, text.replace("seeds = [", f"allow = '.|sys-exit'\nseeds = ['{site.url}/Release_sign-off', "))
    assert sorted(site.paths[3:]) == ["/Release_sign-off", "/sys-exit"]
    opic.verify()


def test_masking_changes_no_request(opic, serve):
    space, sessions = "5f2b6c0a9d1e4f3a8b7c6d5e", iter(["s%3A0123456789abcdef01", "s%3Afedcba9876543210fe"])
    links = [f"/w/{space}/doc", "/a?s={0}&ids[]=1,{0}", f"/keys/{TOKEN}/b?token={TOKEN}", "/c?q=REDACTED"]

    def home(_):
        cookies = [f"last_workspace={space}; HttpOnly", f"sid={(session := next(sessions))}"]
        return Reply(page(*(link.format(session) for link in links)), headers={"Set-Cookie": cookies})

    site = serve({"/": home}, default=lambda _: page())
    text = f'seeds = "{site.url}"\n[sites."{site.host}"]\n{HEADERS}'
    log = crawl(opic, text, "-L", "DEBUG").output
    assert sorted(site.paths[1:]) == sorted(link.format("s%3A0123456789abcdef01") for link in links)
    stored = {url.removeprefix(site.url) for url in opic.rows()}
    assert stored == {
        "/",
        links[0],
        "/a?s=REDACTED&ids[]=1,REDACTED",
        "/keys/REDACTED/b?token=REDACTED",
        links[3],
    }

    site.log.clear()
    log += crawl(opic, text, "--mode", "refresh", "-s", "OPIC_RETRY_DELAY=0.1").output
    assert sorted(set(site.paths) - {"/"}) == sorted(link.format("s%3Afedcba9876543210fe") for link in links)
    everything = log.encode() + b"".join(file.read_bytes() for file in opic.store.iterdir())
    everything += opic.run("export", "--format", "warc").data
    assert not [secret for secret in (TOKEN, "0123456789abcdef01") if secret.encode() in everything]


def test_a_rendered_page_asks_for_what_it_would_in_a_browser(opic, serve):
    need_program("chromium", "chromium")
    session = "0123456789abcdef01"
    script = f"""<script>fetch('/data', {{headers: {{'X-Session': '{session}'}}}}).then(r => r.text())
        .then(text => document.body.insertAdjacentHTML('beforeend', text))</script>"""
    site = serve(
        {
            "/": Reply(page(text=script), headers={"Set-Cookie": f"sid={session}"}),
            "/data": lambda request: f'<a href="/next?s={request.headers["X-Session"]}">On</a>',
            "/next": page(),
        }
    )
    crawl(opic, f'seeds = "{site.url}"\nrender = "always"\n[sites."{site.host}"]\n{HEADERS}')
    assert site.paths == ["/", "/data", f"/next?s={session}"]
    stored = opic.run("cat", site.url).stdout
    assert "/next?s=REDACTED" in stored and session not in stored
