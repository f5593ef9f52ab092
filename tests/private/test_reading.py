"""Login forms, sign-out links, cookie files and secrets."""

import email
import json
import tarfile
from contextlib import suppress
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.config.crawl_file import read_crawl_file
from crawler.config.sites import host_entry, without_fallback
from crawler.errors import UsageError
from crawler.private.credentials import Credentials
from crawler.web.avoided_links import read_links
from crawler.web.cookie_file import read_cookies
from crawler.web.cookie_jar import Cookie, read_set_cookies
from crawler.web.login_form import find_login_form
from crawler.web.masking import is_secret_cookie, mask, spellings
from crawler.web.seeds import Seed
from crawler.web.sign_out import is_sign_out_url
from crawler.web.urls import canonical
from tests.spiders.guides import blocks

URL = "https://a.test/in/page"
FORM = """<base href="/base/"><form id=find><input name=q></form><input name=realm value=staff form=enter>
<table><form id=enter action="go?x=1"><tr><td><input type=hidden name=token value="a&amp;b"><input name=mail>
<input type=PASSWORD name=pw><input type=checkbox name=keep checked><input type=checkbox name=spam>
<input name=off value=1 disabled><select name=lang><option>de<option selected>fr</select>
<button type=button name=show>Show</button><input type=submit name=do value=In>
<input type=submit name=do value=Forgot>
</td></tr></form></table>"""


def test_a_form_is_filled_in_as_a_browser_would():
    form = find_login_form(FORM.encode(), "text/html; charset=windows-1252", URL)
    body = form.fill({"user": "ann", "password": "é&", "extra": "1"})
    assert form.action == "https://a.test/base/go?x=1" and b"pw=%E9%26" in body
    assert sorted(parse_qsl(body.decode(), encoding="cp1252")) == sorted(
        parse_qsl("token=a%26b&mail=ann&pw=é%26&keep=on&lang=fr&do=In&realm=staff&extra=1")
    )
    for fields in {"mial": "ann", "pw": "hunter2"}, {"mail": "ann", "pwd": "hunter2"}:
        with pytest.raises(
            ValueError, match=r"did you mean (mail|pw)\?\), and needs the fields mail and pw$"
        ):
            form.fill(fields)


@pytest.mark.parametrize(
    "decoys",
    [
        "<input name=user hidden><input type=password name=password style='display: none'>",
        "<div style='left:-9999px'><input name=user><input type=password name=password></div>",
        "<style>.a{display:none}</style><p class=a><input name=user><input type=password name=password></p>",
        "<input name=user tabindex=-1><input type=password name=password class=d-none>",
    ],
)
@pytest.mark.parametrize("around", ["<div>", "<div class=dialog hidden>"])
def test_decoy_fields_stay_empty(decoys, around):
    body = f"{around}<form>{decoys}<input name=a><input type=password name=b><input type=email name=c hidden>"
    form = find_login_form(body.encode(), "text/html", URL)
    assert form.fill({"user": "ann", "password": "pw"}) == b"user=&password=&a=ann&b=pw&c="


def test_a_forms_charset_and_encoding():
    def sent(attributes, button=""):
        body = f"<form {attributes}><input name=u><input type=password name=p><button {button}>"
        form = find_login_form(body.encode(), "text/html; charset=utf-8", URL)
        return form.content_type, form.fill({"user": "a&b", "password": "é"})

    assert sent("accept-charset='none ISO-8859-1' enctype=odd")[1] == b"u=a%26b&p=%E9"
    assert sent("accept-charset=utf-16")[1] == b"u=a%26b&p=%C3%A9"
    assert sent("", "formenctype=text/plain") == ("text/plain", "u=a&b\r\np=é\r\n".encode())
    kind, body = sent("enctype=Multipart/Form-Data")
    parts = email.message_from_bytes(b"Content-Type: %b\r\n\r\n%b" % (kind.encode(), body)).get_payload()
    assert [(part["Content-Disposition"], part.get_payload(decode=True)) for part in parts] == [
        ('form-data; name="u"', b"a&b"),
        ('form-data; name="p"', "é".encode()),
    ]


def test_real_login_forms(test_data):
    lines = (test_data / "login-forms/labels.jsonl").read_text().splitlines()
    rows = {row["file"]: row for row in map(json.loads, lines)}
    chosen, sign_outs = [], set()
    with tarfile.open(test_data / "login-forms/html.tar.xz") as archive:
        for member in archive:
            if (row := rows.get(member.name.rpartition("/")[2])) and row["has_login_form"]:
                body, url = archive.extractfile(member).read(), canonical(row["url"])
                form = find_login_form(body, "text/html", url)
                chosen.append(
                    form and form.fill({"user": "a", "password": "b"}) and row["forms"][form.position]
                )
                sign_outs |= read_links(body, "text/html", url).sign_outs
    assert len(chosen) == 150 and chosen.count("login") >= 141
    assert all("logout" in url or "logoff" in url or "signout" in url for url in sign_outs)


@pytest.mark.parametrize(
    ("paths", "signs_out"),
    [
        (
            "/logout /Account/LogOff /users/sign_out /w?title=Special:UserLogout&returnto=A /?logout=1",
            True,
        ),
        (
            "/wp-login.php?action=logout /j_spring_security_logout /doLogout.do /session/destroy /log-out/",
            True,
        ),
        ("/Spezial:Abmelden /d%C3%A9connexion /cerrar-sesion /%E9%80%80%E5%87%BA%E7%99%BB%E5%BD%95", True),
        ("/ /login /blogout /catalog-outlet /how-to-log-out-safely /logo /layout /exit /sessions/12", False),
    ],
)
def test_sign_out_urls(paths, signs_out):
    assert {path: is_sign_out_url(f"https://logout.test{path}") for path in paths.split()} == dict.fromkeys(
        paths.split(), signs_out
    )


def test_sign_out_labels():
    out = [
        "Log Out",
        "LOGOUT [ann]",
        "Sign out of Example",
        "Sign out ann@a.test",
        "Se déconnecter",
        "Cerrar sesión",
    ]
    out += [
        "Выйти",
        "Выход",
        "ログアウト",
        "로그아웃",
        "Çıkış yap",
        "Đăng xuất",
        "ออกจากระบบ",
        '<img alt="Abmelden">',
    ]
    other = ["How to log out", "Log output", "Exit codes", "Sign up", "Sign-off process", "退出状态"]
    body = "".join(f'<a rel=nofollow href="/p{at}">{label}</a>' for at, label in enumerate(out + other))
    body += '<a href="/icon" class="btn-logout"></a><a href="#">Log out</a><a href="/">Log out</a>'
    found = read_links(body.encode(), "text/html; charset=utf-8", URL).sign_outs
    assert found == {"https://a.test/icon", *(f"https://a.test/p{at}" for at in range(len(out)))}


@pytest.mark.parametrize("saved", [str, lambda text: text.replace("\t", "    ").replace("\n", " \r\n")])
def test_cookie_files(saved):
    text = (
        "# Netscape HTTP Cookie File\n\n#HttpOnly_.a.test\tTRUE\t/\tTRUE\t0\tid\ta=b c\n"
        "a.test:8080\tfalse\t/my wiki\tfalse\t\tsession\t1\n::1\tFALSE\t/\tFALSE\t1900000000.5\tempty\t\n"
    )
    assert list(read_cookies(saved(text))) == [
        Cookie("a.test", True, "/", True, 0, "id", "a=b c", http_only=True),
        Cookie("a.test", False, "/my wiki", False, 0, "session", "1"),
        Cookie("::1", False, "/", False, 1_900_000_000, "empty", ""),
    ]


def test_a_cookie_file_is_split_at_tabs():
    lines = [
        "b.test\tFALSE\t/a;b\tFALSE\t0\tmy name\ta  b\u2028c",
        "a.test\tFALSE\t/TRUE x\tFALSE\t0\t\tbare",
    ]
    assert [(one.path, one.name, one.value) for one in read_cookies("\n".join(lines))] == [
        ("/a;b", "my name", "a  b\u2028c"),
        ("/TRUE x", "", "bare"),
    ]


PIECES = "<form> </form> <form/id=f> <input/form=f> <input/type=password/name=p> <input/name=u>"
PIECES += " <button> <select/name=s>"
PIECES += (
    " <option> <base/href=x:> <a/href=//[>Logout TRUE FALSE / 0 a.test é <textarea/name=t> <form/form=f/id=f>"
)


@given(st.lists(st.sampled_from([*PIECES.split(), "\t", "\n", "\0"])).map("".join))
def test_any_text_is_read_or_refused(text):
    body = text.replace("/", " ").replace("< ", "</").encode()
    if form := find_login_form(body, "text/html", URL):
        assert b"p=secret" in form.fill({"password": "secret"})
    assert all(url.startswith("http") for links in read_links(body, "text/html", URL) for url in links)
    with suppress(ValueError):
        assert all(cookie.name for cookie in read_cookies(text))


def test_what_is_masked():
    page = rb"""a/b "c'1 a%2Fb+%22c%271 a/b &quot;c&#039;1 a\/b \"c'1 password 123456"""
    assert mask(page, spellings(["a/b \"c'1", "password", "123456"])) == b"REDACTED " * 4 + b"password 123456"
    secret = ["PHPSESSID=abc123", "x=0123456789abcdef", "token=/9j4AAQSkZJRgABAQ"]
    plain = [
        "skin=vector-2022",
        "auth_return=/wiki/Main_Page",
        "cookies_seen=2026-12-25",
        "auth_user=ann.lee",
    ]
    assert [pair for pair in secret + plain if is_secret_cookie(*pair.split("="))] == secret


@pytest.fixture
def read(tmp_path, monkeypatch):
    for name, value in {"WIKI_PASSWORD": "hunter2\n", "API_TOKEN": "hunter2", "AUTH_HOST": "a.test"}.items():
        monkeypatch.setenv(name, value)
    lines = [".example.org\tTRUE\t/\tFALSE\t0\tid\thunter2", "old.test\tFALSE\t/\tFALSE\t1\tid\thunter2"]
    (tmp_path / "cookies.txt").write_text("\ufeff" + "\n".join(lines))
    (tmp_path / "header.txt").write_text("Cookie: id=hunter2")
    (tmp_path / "cookies.json").write_text('[{"value": "hunter2"}]')

    def run(text):
        (tmp_path / "crawl.toml").write_text(text)
        return read_crawl_file(str(tmp_path / "crawl.toml"))

    return run


def test_the_manuals_example(read):
    file = read(
        blocks("private-sites.md", "toml")[0] + '[sites."${AUTH_HOST}"]\nheaders = { Accept = "*/*" }'
    )
    wiki, api, forum, public = file.sites.values()
    assert wiki.login.fields == {"user": "crawler", "password": "hunter2"}
    assert api.headers == {"Authorization": "Bearer hunter2"} and not public.is_private
    assert (
        Credentials("forum.example.org", forum).cookie_header("https://forum.example.org/a") == "id=hunter2"
    )
    assert set(file.secrets) == {"hunter2"} and "hunter2" not in repr([file, file.sites, wiki.login])
    assert host_entry(file.sites, "https://www.wiki.example.org") is None
    assert not Credentials("wiki.example.org", wiki).may_go_to("http://wiki.example.org", is_seed=True)
    assert not without_fallback(
        file.sites, Seed("https://api.example.org/", "http://api.example.org/", None)
    ).fallback


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cookies = "absent.txt"', "cannot read"),
        ('cookies = "cookies.txt"', "every cookie for old.test"),
        ('cookies = "header.txt"', "line 1 is not a cookie"),
        ('cookies = "cookies.json"', "it is JSON"),
        ('cookies = "id=hunter2"', "expected the name of a cookies.txt"),
        ('headers = "Authorization: hunter2"', "expected a table"),
        ('headers = { Authorization = "Bearer $API_TOKEN" }', "write a variable as ${NAME}"),
        ('headers = { X-Key = "hunter2\\nHost: b.test" }', "a line break"),
        ('login = { url = "/login", fields = { p = "hunter2" } }', "login.url: expected the full URL"),
        ('login = { url = "https://a.test/", field = { p = "hunter2" } }', "did you mean fields?"),
        ('login = { url = "https://a.test/", password = "hunter2" }', "belongs in fields"),
    ],
)
def test_a_mistake_shows_no_secret(read, text, message):
    with pytest.raises(UsageError) as caught:
        read(f'[sites."old.test"]\n{text}')
    assert message in str(caught.value) and "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "domain"), [("w.a.test", ".a.test"), ("localhost:81", "localhost"), ("[::1]:81", "::1")]
)
def test_a_site_can_replace_a_saved_cookie(read, tmp_path, host, domain):
    (tmp_path / "cookies.txt").write_text(f"{domain} FALSE / FALSE 0 id old")
    credentials = Credentials(host, read(f'[sites."{host}"]\ncookies = "cookies.txt"').sites[host])
    url = f"http://{host}/a"
    assert credentials.cookie_header(url) == "id=old"
    line = "id=nëw; Path=/" + f"; Domain={domain}" * domain.startswith(".")
    credentials.keep_cookies(read_set_cookies(url, [line]))
    assert credentials.cookie_header(url) == "id=nëw"


def test_a_secret_in_a_seed_is_refused(read):
    with pytest.raises(UsageError, match=r"\$\{API_TOKEN\} cannot be in it"):
        read('seeds = ["https://a.test/?key=${API_TOKEN}"]')
    assert read('seeds = ["https://ann:${API_TOKEN}@${AUTH_HOST}/"]').secrets == ["hunter2"]
