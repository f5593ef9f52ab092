"""HTTP and SOCKS proxies, from the environment and from a crawl file."""

import base64
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scrapy.http import Response

from crawler.config.sites import SiteOptions, proxy_of
from crawler.frontier.leases import Kind, Lease
from crawler.run import outcomes
from crawler.run.fetch import Fetch
from crawler.web.outcome import Result
from crawler.web.proxy import Proxy
from tests.support import Reply, page
from tests.support.socks import SocksProxy


def odd_page():
    return Reply(raw=b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nno colon\r\n\r\n" + page().encode())


def test_a_407_leaves_the_site_unreached():
    lease = Lease(Kind.ROBOTS, "http://a.test/robots.txt", "http://a.test", 1)
    response = Response(lease.url, status=407)
    outcome = outcomes.of_response(Fetch(lease, 1000, False), response, outcomes.SERVER_ERRORS)
    assert (outcome.result, outcome.reason, outcome.status) == (Result.UNREACHABLE, "proxy", 0)


@pytest.fixture
def socks():
    with SocksProxy() as running:
        yield running


def test_all_proxy_is_used(serve, proxy, ca, opic):
    plain, secure = serve({"/": page()}), serve({"/": page()}, tls=True)
    opic.crawl([plain.url, secure.url], env=ca.env | {"ALL_PROXY": proxy.url.removeprefix("http://")})
    assert plain.paths == secure.paths == ["/"]
    assert {plain.url + "/", secure.host} <= {hit.path for hit in proxy.log}
    assert all(hit.headers["User-Agent"].startswith("opic/") for hit in proxy.log)


@pytest.mark.parametrize("name", ["all_proxy", "http_proxy"])
def test_a_proxy_of_another_kind_is_refused(serve, opic, name):
    site, other = serve(), serve()
    result = opic.crawl(site.url, env={name: f"socks4://me:hush@{other.host}"}, check=False)
    assert result.status == 2 and name in result.stderr and "hush" not in result.stderr
    assert not site.connections and not other.connections


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_socks(serve, socks, nameserver, ca, opic, scheme):
    inner = serve(default=page())
    site = serve({"/": page("/odd", inner.url), "/odd": odd_page()}, tls="secure.test")
    nameserver.set("secure.test", site.address)
    nameserver.set("proxy.test", socks.address)
    socks.hosts["secure.test"], socks.login = site.address, ("me", "p@ss")
    env = ca.env | {"all_proxy": f"{scheme}://me:p%40ss@proxy.test:{socks.port}"}
    opic.crawl(
        f"https://secure.test:{site.port}/", {"OPIC_DNS_SERVERS": nameserver.host}, env=env, scope="web"
    )
    assert len(opic.rows()) == 2 and not inner.connections
    assert socks.log == [site.address if scheme == "socks5" else "secure.test"] * site.connections
    assert not any(hit.headers["Proxy-Authorization"] for hit in site.log)


@pytest.mark.parametrize("workers", [0, 2])
def test_each_site_has_its_own_proxy_whose_password_is_written_nowhere(
    serve, socks, proxy, opic, tmp_path, workers
):
    first, second, direct = (serve({"/": page("/odd"), "/odd": odd_page()}) for _ in range(3))
    socks.login = ("me", "Tr0ub4dor/3")
    (tmp_path / "crawl.toml").write_text(
        f'[sites."{first.host}"]\nproxy = "socks5://me:${{P}}@{socks.host}"\n'
        f'[sites."{second.address}"]\nproxy = "http://you:c0rrect-horse@{proxy.address}:{proxy.port}"\n'
    )
    options = {"settings": {"LOG_LEVEL": "DEBUG", "OPIC_WORKERS": workers}, "env": {"P": "Tr0ub4dor/3"}}
    seeds = [site.url for site in (first, second, direct)]
    output = opic.crawl(seeds, config=tmp_path / "crawl.toml", max_pages=2, **options).output
    output += opic.crawl(**options).output + opic.run("export", "--all").stdout
    assert len(opic.rows()) == 6
    assert socks.log == [first.address] * first.connections
    assert [hit.path for hit in proxy.log] == [second.url + hit.path for hit in second.log]
    login = base64.b64encode(b"you:c0rrect-horse")
    assert {hit.headers["Proxy-Authorization"] for hit in proxy.log} == {f"Basic {login.decode()}"}
    written = output.encode() + b"".join(one.read_bytes() for one in opic.store.rglob("*") if one.is_file())
    assert not any(secret in written for secret in (b"Tr0ub4dor", b"c0rrect-horse", login))


def test_a_proxy_that_refuses_is_named_and_nothing_goes_direct(serve, socks, opic):
    site, socks.login = serve({"/": page()}), ("me", "right")
    env = {"all_proxy": f"socks5://me:wrong@{socks.host}"}
    result = opic.crawl(site.url, {"OPIC_RETRY_DELAY": 0.05}, env=env, check=False)
    assert result.status == 1 and "(proxy): User was rejected" in result.stderr and not site.connections


def test_a_tables_proxy_covers_every_spelling_of_its_host():
    own, other = Proxy.parse("a.test:1"), Proxy.parse("b.test:1")
    tables = {"example.org:443": SiteOptions(proxy=own), "www.other.org": SiteOptions(proxy=other)}
    sites = ["https://example.org", "https://www.example.org", "http://other.org:81", "https://a.other.org"]
    assert [proxy_of(tables, site) for site in sites] == [own, own, other, None]


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1), st.sampled_from(["h.test", "[::1]:9", "h.test:0", "", "h:x", "[", "a b"]))
def test_any_password_is_read_and_never_quoted(password, place):
    try:
        proxy = Proxy.parse(f"SOCKS5://me:{quote(password, safe='@:/#?')}@{place}")
    except ValueError as error:
        assert place not in ("h.test", "[::1]:9") and "me:" not in str(error)
    else:
        assert (proxy.host, proxy.port) in [("h.test", 1080), ("::1", 9)]
        assert (
            base64.b64decode(proxy.authorization[6:]).decode() == f"me:{password}" == f"me:{proxy.password}"
        )
