"""Lists that grow: what is scrolled and pressed, what is left alone, and where it ends."""

import json
import re
from itertools import pairwise

import pytest

from tests.render.mixed import script
from tests.support.needs import swarm_flags
from tests.support.replies import Reply, page

pytestmark = pytest.mark.usefixtures("chromium")

MORE = """let at = 1;
const more = async () => list.insertAdjacentHTML('beforeend', await (await fetch('%s' + at++)).text());"""
ON_SCROLL = "onscroll = () => innerHeight + scrollY > document.body.offsetHeight - 50 && more();"
AT_ONCE = {"CONCURRENT_REQUESTS_PER_DOMAIN": 4}


def entries(part, extra="", linked=True):
    names = [f"Entry {n}" for n in range(6 * part, 6 * part + 6)]
    cells = [f'<a href="/entry/{name[6:]}">{name}</a>' if linked else name for name in names]
    return "".join(f'<li style="height:400px">{cell}{extra}</li>' for cell in cells)


def listing(after, code, rows=None):
    main = f'<main><h1>List</h1><ul id="list">{rows or entries(0)}</ul>{after}</main>'
    return f"<!doctype html><title>List</title>{main}<script>{code}</script>"


def parts(count, start="/part/", **options):
    return {f"{start}{n}": entries(n, **options) if n < count else "" for n in range(1, count + 3)}


def crawl(opic, seeds, settings=None, **arguments):
    return opic.crawl(seeds, settings, deny="/entry/", **arguments)


def shown(opic, url):
    return [int(number) for number in re.findall(r">Entry (\d+)<", opic.run("cat", url).stdout)]


def test_controls_of_many_kinds_and_languages(serve, opic):
    more = MORE % "/part/"
    replace = more.replace("list.insertAdjacentHTML('beforeend', ", "list.innerHTML = (")
    pages = {
        "/button": listing("<p>6 / 18</p><div><button onclick='more()'>さらに表示</button></div>", more),
        "/anchor": listing("<a href='#' id=m>Näytä lisää</a>", more + "m.addEventListener('click', more)"),
        "/delegated": listing(
            "<div id=m style='cursor:pointer'>⌄</div>",
            more + "document.addEventListener('click', e => e.target === m && setTimeout(more, 1500))",
        ),
        "/replaced": listing("<button onclick='more()'>›</button>", replace),
        "/inner": listing(
            "<style>ul {height: 300px; overflow: auto}</style>",
            more + "list.onscroll = () => list.scrollTop + 350 > list.scrollHeight && more()",
        ),
        # The end of this list never leaves the view.
        "/observed": listing(
            "<style>li {height: auto !important}</style><i id=m>.</i>",
            more + "new IntersectionObserver(([e]) => e.isIntersecting && more()).observe(m)",
        ),
        "/leaves": listing(
            "<button id=other>Our story</button>",
            "other.onclick = () => { history.pushState(0, '', '/story');"
            "document.body.innerHTML = '<h1>Story</h1><p>' + 'It began long ago. '.repeat(9) }",
        ),
    }
    site = serve(pages | parts(3))
    said = crawl(opic, [site.url + path for path in pages], AT_ONCE, render="always").stderr
    assert {path: shown(opic, site.url + path) for path in pages} == {
        path: list(range(6 if path == "/leaves" else 18)) for path in pages
    }
    assert "Finished" in said
    assert "/story" not in site.paths


def test_rows_that_are_reused_are_kept_and_a_ticker_is_no_list(serve, opic):
    reuse = """main = list.parentNode; main.style.height = '30000px';
        const rows = Array.from({length: 25}, () => list.appendChild(document.createElement('li')));
        (onscroll = () => {
          const first = Math.min(Math.floor(scrollY / 100), 275);
          list.style.transform = `translateY(${first * 100}px)`;
          rows.forEach((row, n) => { row.style.height = '100px'; row.textContent = `Entry ${first + n}` });
        })()"""
    tick = "setInterval(() => [...list.children].forEach(row => row.textContent = Math.random()), 200)"
    last = "onscroll = () => list.children[6] || list.insertAdjacentHTML('beforeend', '<li>Entry ' + 6)"
    pages = {
        "/reused": listing("", reuse, rows=" "),
        "/ticker": listing("", tick),
        "/last": listing("", last),
    }
    site = serve(pages)
    said = crawl(opic, [site.url + path for path in site.routes], AT_ONCE, render="always").stderr
    assert shown(opic, site.url + "/reused") == list(range(300))
    assert shown(opic, site.url + "/last") == list(range(7))
    assert "Finished" in said


def test_a_shop_gets_no_request_that_acts(serve, opic):
    def button(label, code):
        return f'<button type="button" onclick="{code}">{label}</button>'

    def post(path, body):
        return f"fetch('{path}', {{method: 'POST', body: JSON.stringify({body})}})"

    def api(request):
        at = {None: 0, "first": 1, "second": 2}.get(json.loads(request.body).get("after"))
        return json.dumps(
            {"rows": "" if at is None else entries(at), "end": ["first", "second", "x"][at or 0]}
        )

    load = (
        post("/api", "{op: 'list', after}")
        + ".then(r => r.json()).then(d => { after = d.end; list.innerHTML += d.rows })"
    )
    each = button("Ambil", "fetch('/act/row')")
    pages = {
        "/posted": listing(
            button("Tyhjennä", post("/api", "{op: 'wipe', after}"))
            + button("Ostoslista", post("/api", "{op: 'list', after, query: 'mutation { x }'}"))
            + button("More", "more()"),
            f"let after = null; const more = () => {load}; more()",
            rows=" ",
        ),
        "/rows": listing(
            button("Buy all", "fetch('/act/1')")
            + button("全部删除", "fetch('/act/2')")
            + button("Lisää", "fetch('/cart/add?id=1')")
            + button("Toimita", post("/act/3", "{}"))
            + button("Vie", "fetch('/act/4', {method: 'DELETE'})")
            + button("Jatka", "location = '/ac' + 't/5'")
            + button("Ok", "f.submit(); navigator.sendBeacon('/act/6'); new Image().src = '/act/7'")
            + button("More", "more()")
            + '<form id=f action="/act/8"><button>Go</button></form>'
            + f'<div style="position:fixed;bottom:0">{button("Selvä", "fetch(`/act/9`)")}</div>',
            MORE % "/part/" + f"onscroll = () => {post('/act/10', '{}')}",
            rows=entries(0, each),
        ),
        "/product": listing(button("Tilaa", "fetch('/act/11?id=1')"), "", rows=entries(0, linked=False)),
    }
    site = serve(pages | parts(3, extra=each) | {"/api": api})
    said = crawl(opic, [site.url + path for path in pages], AT_ONCE, render="always").stderr
    assert [path for path in site.paths if path.startswith(("/act", "/cart"))] == []
    bodies = [json.loads(request.body) for request in site.log if request.method != "GET"]
    assert bodies == [{"op": "list", "after": after} for after in (None, "first", "second", "x")]
    assert shown(opic, site.url + "/posted") == shown(opic, site.url + "/rows") == list(range(18))
    assert "list_refused" in opic.run("explain", site.url + "/product").stdout
    assert "was not sent" in said


def test_an_endless_feed_ends_at_its_limit_and_waits_the_delay(serve, opic):
    feed = listing("", MORE % "/part/" + ON_SCROLL)
    site = serve({"/": feed, "/other": feed + "<p>The same feed</p>"} | parts(40))
    settings = {"OPIC_RENDER_ROUNDS": 4, "DOWNLOAD_DELAY": 0.2, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    said = crawl(opic, [site.url, site.url + "/other"], settings, render="always").stderr
    assert shown(opic, site.url + "/") == list(range(30))
    assert shown(opic, site.url + "/other") == list(range(12))
    times = [request.start for request in site.log if request.path.startswith("/part/")]
    assert len(times) == 5
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.19
    assert "Incomplete" in said
    assert "On 2 pages, a list was still growing" in said
    assert "OPIC_RENDER_ROUNDS" in opic.run("explain", site.url + "/").stdout


def test_a_page_that_hangs_keeps_what_it_has_shown(serve, opic):
    button = "<button onclick='while (at > 1); more()'>More</button>"
    site = serve(
        {"/": listing(button, MORE % "/part/"), "/fine": listing(button.replace("1", "9"), MORE % "/part/")}
        | parts(3)
    )
    said = crawl(opic, [site.url, site.url + "/fine"], {"DOWNLOAD_TIMEOUT": 10} | AT_ONCE, render="always")
    assert shown(opic, site.url + "/") == list(range(12))
    assert shown(opic, site.url + "/fine") == list(range(18))
    assert "On 1 page, a list was still growing" in said.stderr


def test_a_long_poll_holds_up_no_list_and_a_failed_part_is_reported(serve, opic):
    poll = "(function poll() { fetch('/poll?' + Date.now()).finally(poll) })();"
    routes = {
        "/": listing("", MORE % "/part/" + ON_SCROLL + poll),
        "/failing": listing("", MORE % "/broken/" + ON_SCROLL),
        "/poll": Reply(delay=60),
        "/broken/1": Reply(status=503),
    }
    site = serve(
        routes | parts(3),
        default=lambda request: routes.get(request.path.partition("?")[0], Reply(status=404)),
    )
    said = crawl(
        opic, [site.url, site.url + "/failing"], {"OPIC_RENDER_WAIT": 3} | AT_ONCE, render="always"
    ).stderr
    assert shown(opic, site.url + "/") == list(range(18))
    assert "On 1 page, a list was still growing" in said


def test_auto_finds_a_list_among_static_pages_with_the_same_script(serve, opic):
    code = MORE % "/part/" + "document.querySelector('button')?.addEventListener('click', more)"
    shared = '<script src="/site.js"></script>'
    routes = {f"/p{n}": page() + shared for n in range(12)}
    routes["/z"] = listing("<button>Mehr</button>", "").replace("<script></script>", shared)
    site = serve(routes | parts(3) | {"/": page(*routes) + shared, "/site.js": script(code)})
    said = crawl(opic, site.url).stderr
    assert "On 1 page, a list seems to grow" in said
    assert "-a render=auto" in said
    said = crawl(opic, site.url, {"LOG_LEVEL": "INFO"}, render="auto", mode="refresh").stderr
    assert shown(opic, site.url + "/z") == list(range(18))
    assert int(re.search(r"'opic/renderings': (\d+)", said)[1]) == 2
    assert "seems to grow" not in said


def test_a_list_outlasts_a_swarms_lease(serve, opic):
    site = serve({"/": listing("", MORE % "/part/" + ON_SCROLL)} | parts(8))
    flags = [
        "--render",
        "always",
        "--deny",
        "/entry/",
        "-s",
        "OPIC_LEASE_SECONDS=4",
        "-s",
        "DOWNLOAD_DELAY=0.6",
        *swarm_flags(),
    ]
    opic.run("crawl", site.url, *flags)
    assert "/part/8" in site.paths


def test_signed_in_only_plain_paging_is_sent(serve, opic):
    post = "fetch('/api', {method: 'POST', body: JSON.stringify({page: at})})"
    controls = f"""<button onclick="fetch('/arkistoi/7')">Arkistoi</button>
        <button onclick="{post}">Vanhat</button>
        <button onclick="more()">Lisää</button> <i onclick="location='/open'">Avaa</i>"""
    site = serve(
        {"/": listing(controls, MORE % "/rows?page=" + post), "/api": Reply("")} | parts(3, "/rows?page=")
    )
    crawl(opic, f"http://ann:pw@{site.host}/", render="always")
    assert shown(opic, site.url + "/") == list(range(18))
    assert [path for path in site.paths if not path.startswith("/rows")] == ["/", "/api"]
