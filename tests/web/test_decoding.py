import base64
import json
import re
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from w3lib.encoding import to_unicode

from crawler.web.decoding import charset, decode
from crawler.web.links import parse_page

TEXTS = {
    "gb18030": "网络爬虫先抓取最重要的页面，并且遵守每个网站的规则，不给服务器增加负担。",
    "big5": "網路爬蟲先抓取最重要的頁面，並且遵守每個網站的規則，不給伺服器增加負擔。",
    "cp932": "クローラーは重要なページから順番に取得し、それぞれのサイトの規則を守ります。",
    "cp949": "크롤러는 중요한 페이지를 먼저 가져오고 각 사이트의 규칙을 지킵니다.",
    "cp1251": "Сначала загружаются самые важные страницы, а правила каждого сайта соблюдаются.",
    "cp1252": "Le robot télécharge d'abord les pages préférées, déjà classées à la française.",
    "utf-8": "Ünïcödé, 中文 и русский",
}


@pytest.mark.parametrize("label", ["", "; charset=nonsense"])
@pytest.mark.parametrize("codec", TEXTS)
def test_a_missing_or_unknown_label_is_guessed(codec, label):
    page = f"<script>{'var a = 1;' * 3000}</script><p>{TEXTS[codec]}</p>"
    assert decode(page.encode(codec), "text/html" + label) == page


def test_a_wrong_label_is_obeyed():
    assert decode("café".encode(), "text/html; charset=ISO-8859-1") == "cafÃ©"
    assert decode("café!".encode("cp1252"), "text/html; charset=utf-8") == "caf\ufffd!"


@pytest.mark.parametrize("end", ["<meta", "<META", "<meta charset", "<meta charset='", "<!--", "<?xml"])
def test_a_page_cut_inside_a_tag_is_read(end):
    page = f"<a href=/x>x</a>{end}"
    assert decode(page.encode()).rstrip() == page
    assert parse_page(page.encode(), "http://a.test/", "text/html").links == ["http://a.test/x"]


def test_bom_then_header_then_meta():
    page = b"<meta charset=koi8-r>\xe9"
    assert charset(b"\xef\xbb\xbf" + page, "text/html; charset=cp1251") == "utf-8"
    assert charset(page, 'text/html; Charset="cp1251"') == "cp1251"
    assert charset(page, "text/html") == "koi8-r"
    assert decode("é".encode("utf-16")) == "é"


def test_a_stray_byte_does_not_overrule_a_label():
    assert charset(TEXTS["utf-8"].encode() + b"\xff ", "text/html; charset=utf-8") == "utf-8"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.binary(max_size=60), st.sampled_from([*TEXTS, "", "utf-16", "iso-2022-jp", "hz-gb-2312"]))
def test_any_bytes_decode(body, label):
    assert isinstance(decode(body, f"text/html; charset={label}"), str)


def test_html5lib_prescan_cases(test_data):
    wrong = []
    for line in (test_data / "encodings/html5lib-prescan.jsonl").read_text().splitlines():
        case = json.loads(line)
        body = base64.b64decode(case["body_b64"])
        if decode(body).rstrip() != to_unicode(body, case["encoding"]).removeprefix("\ufeff").rstrip():
            wrong.append(case["id"])
    assert not wrong


@pytest.mark.parametrize("declared", [True, False])
def test_real_files(test_data, declared):
    labels = [json.loads(line) for line in (test_data / "encodings/labels.jsonl").read_text().splitlines()]
    with tarfile.open(test_data / "encodings/files.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    wrong = []
    for label in labels:
        body = files[label["file"]]
        if not declared:
            body = re.sub(rb"(?i)(encoding|charset)\s*=", b"", body)
        # Browsers' tables, since Python's differ in a few Big5 and EUC-JP punctuation marks.
        if decode(body) != to_unicode(body, label["python_codec"]):
            wrong.append((label["file"], charset(body)))
    assert len(wrong) <= 0.02 * len(labels), wrong
