"""Headers and saved cookies: where they go, and where they must not."""

import secrets

from redis import Redis

from crawler.swarm.partition.sites import SiteDetails
from crawler.swarm.redis import logs
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.slots import slot_of
from tests.private.members import Members
from tests.private.test_signing_in import bodies, has_everything
from tests.support import Reply, page
from tests.support.needs import shared_redis
from tests.support.replies import redirect

TOKEN = "t0ken-of-the-wiki"
HEADERS = 'headers = { Authorization = "Bearer ${WIKI}", X-Tenant = "rope", Cookie = "theme=dark" }'


def crawl(opic, text, *words, **options):
    (file := opic.store.with_name("crawl.toml")).write_text(text)
    options["env"] = {"WIKI": TOKEN, **options.get("env", {})}
    return opic.run("crawl", "--config", file, "-s", "DOWNLOAD_DELAY=0", *words, **options)


def given(site):
    return {tuple(map(one.headers.get, ("Authorization", "X-Tenant", "Cookie"))) for one in site.log}


def test_they_go_to_their_site_alone(opic, serve, ca):
    other, german = serve({"/": page()}, default=page()), serve({"/": page("/logout")}, default=page())
    basic = serve({"/": Reply(page(), headers={"Set-Cookie": "sid=1"})})
    site = serve(tls=True, default=page())
    plain = serve(default=page(), address=site.address)
    site.routes |= {
        "/robots.txt": redirect(f"{other.url}/rules"),
        "/sitemap.xml": Reply(f"<urlset><url><loc>{site.url}/listed</loc></url></urlset>"),
        "/": page("/away", "/down", "/here", text=f"Your token is {TOKEN}."),
        "/away": redirect(f"{other.url}/away?token={TOKEN}"),
        "/down": redirect(f"{plain.url}/down", headers={"Set-Cookie": "theme=dark"}),
        "/here": redirect("/there"),
    }
    other.routes["/robots.txt"] = redirect(f"{site.url}/asked-by-other")
    text = f"""
        seeds = ["{site.url}", "{other.url}", "{german.url}", "http://ann:${{WIKI}}@{basic.host}"]
        scope = "domain"
        [settings]
        HTTPAUTH_PASS = "${{WIKI}}"
        HTTPAUTH_DOMAIN = "unused.test"
        DEFAULT_REQUEST_HEADERS = {{ X-Api-Key = "everyone" }}
        [sites."{site.address}"]
        {HEADERS}
        [sites."{german.host}"]
        headers = {{ Accept-Language = "de" }}
    """
    result = crawl(opic, text, "-L", "DEBUG", env=ca.env)
    [stray] = [one for one in site.log if one.path == "/asked-by-other"]
    site.log.remove(stray)
    assert not stray.headers["Authorization"]
    assert {"/robots.txt", "/sitemap.xml", "/listed", "/there"} <= {one.path for one in site.log}
    assert given(site) == {(f"Bearer {TOKEN}", "rope", "theme=dark")}
    assert given(other) == given(plain) == given(german) == {(None, None, None)}
    assert sorted(other.paths) == ["/", "/rules"] and plain.paths == ["/down"]
    assert opic.run("explain", f"{other.url}/away?token=REDACTED", "--json").json()["rule"] == "secret"
    assert [(one.path, one.headers["Accept-Language"]) for one in german.pages] == [
        ("/", "de"),
        ("/logout", "de"),
    ]
    assert f"No credentials are sent to {plain.url}: it is plain http" in result.stderr
    assert "DEFAULT_REQUEST_HEADERS sends X-Api-Key to every host" in result.stderr
    assert "'HTTPAUTH_PASS': 'REDACTED'" in result.stderr and TOKEN not in result.output
    warc = opic.run("export", "--format", "warc").stdout
    assert f"URI: {basic.url}/" in warc and "sid=1" not in warc
    assert "Your token is REDACTED." in bodies(opic)[f"{site.url}/"]


def test_saved_cookies_until_they_lapse(opic, serve):
    good, lapsing, stale = Members(serve), Members(serve, "form", ["/3"]), Members(serve)
    lines = [
        f"#HttpOnly_{one.site.address}\tFALSE\t/\tFALSE\t0\tid\t{one.open_session()}"
        for one in (good, lapsing, stale)
    ]
    lines += [".bank.test\tTRUE\t/\tFALSE\t0\tbank\t1", f"{good.site.address}\tFALSE\t/\tTRUE\t0\tsecure\t1"]
    opic.store.with_name("cookies.txt").write_text("\n".join(lines))
    stale.sessions.clear()
    text = f"seeds = {[one.site.url for one in (good, lapsing, stale)]}\n"
    text += "".join(f'[sites."{one.site.host}"]\ncookies = "cookies.txt"\n' for one in (good, lapsing, stale))
    result = crawl(opic, f'{text}[sites."wiki.test"]\n{HEADERS}', check=False)
    stored = bodies(opic)
    assert has_everything(good, stored) and all("For members" in body for body in stored.values())
    assert {one.headers["Cookie"] for one in good.site.log} == {f"id={good.issued[0]}"}
    assert result.status == 1 and result.stderr.count("the cookies are wrong or have expired") == 2
    assert "No seed is on wiki.test" in result.stderr
    assert opic.run("show", f"{lapsing.site.url}/3", "--json").json()["state"] == "queued"


def test_a_swarm_shares_no_secret(opic, serve):
    session, redis = "5e55-0123456789abcdef0", shared_redis()
    site = serve(
        {"/": redirect("/home", headers={"Set-Cookie": f"sid={session}"}), "/home": page(f"/a?s={session}")}
    )
    site.routes["/a"] = page(text=TOKEN)
    name = secrets.token_hex(6)
    with Redis.from_url(redis.url, protocol=2) as client, client.monitor() as monitor:
        crawl(
            opic,
            f'seeds = "{site.url}"\nswarm = "{redis.url}?crawl={name}"\n[sites."{site.host}"]\n{HEADERS}',
        )
        client.echo(f"end of {name}")
        heard = b""
        while f"end of {name}".encode() not in heard[-200:]:
            heard += monitor.connection.read_response(disable_decoding=True)
    assert site.paths == ["/", "/home", f"/a?s={session}"]
    assert f"sid={session}" in site.pages[-1].headers["Cookie"]
    with SwarmClient(Address.parse(f"{redis.url}?crawl={name}")) as client:  # for what is compressed
        slot = slot_of(site.url, client.partitions)
        details = [SiteDetails.unpack(data) for _, data in client.scan("site_details", slot)]
        heard += repr([*logs.entries(client, slot), *details]).encode()
    assert b"/a?s=REDACTED" in heard and session.encode() not in heard and TOKEN.encode() not in heard


def test_the_store_is_closed_to_others_once_and_the_browser_gets_no_secret(opic, serve, tmp_path):
    site, browser = serve({"/": page()}), tmp_path / "browser"
    browser.write_text(f"#!/bin/sh\nenv > {tmp_path}/environment\n")
    browser.chmod(0o755)
    opic.store.mkdir()
    opic.store.chmod(0o755)
    text = f'seeds = "{site.url}"\n[sites."{site.host}"]\n{HEADERS}'
    env = {"OTHER_PASSWORD": "hunter2", "PROXY": "http://ann:hunter2@proxy.test", "COLOUR": "blue"}
    crawl(opic, text, "--render=always", f"-sOPIC_CHROMIUM={browser}", env=env, check=False)
    seen = (tmp_path / "environment").read_text()
    assert "COLOUR=blue" in seen and TOKEN not in seen and "hunter2" not in seen
    assert opic.store.stat().st_mode & 0o777 == 0o700
    opic.store.chmod(0o750)
    crawl(opic, text, "--render=never")
    assert opic.store.stat().st_mode & 0o777 == 0o750
