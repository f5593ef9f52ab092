import base64
import json
import re
import tarfile

import pytest
import webencodings
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.charsets import decode, detect, prescan

TEXTS = {
    "gb18030": "网络爬虫先抓取最重要的页面，并且遵守每个网站的规则，不给服务器增加负担。",
    "big5": "網路爬蟲先抓取最重要的頁面，並且遵守每個網站的規則，不給伺服器增加負擔。",
    "cp932": "クローラーは重要なページから順番に取得し、それぞれのサイトの規則を守ります。",
    "cp949": "크롤러는 중요한 페이지를 먼저 가져오고 각 사이트의 규칙을 지킵니다.",
    "cp1251": "Сначала загружаются самые важные страницы, а правила каждого сайта соблюдаются.",
    "cp1252": "Le robot télécharge d'abord les pages préférées, déjà classées à la française.",
    "utf-8": "Ünïcödé, 中文 и русский",
}


@pytest.mark.parametrize("label", ["", "; charset=utf-8", "; charset=ISO-8859-1", "; charset=nonsense"])
@pytest.mark.parametrize("codec", TEXTS)
def test_a_missing_or_plainly_wrong_label_is_overruled(codec, label):
    page = f"<script>{'var a = 1;' * 3000}</script><p>{TEXTS[codec]}</p>"
    assert decode(page.encode(codec), "text/html" + label) == page


def test_bom_then_header_then_meta():
    page = b"<meta charset=koi8-r>\xe9"
    assert detect(b"\xef\xbb\xbf" + page, "text/html; charset=cp1251") == "utf-8"
    assert detect(page, 'text/html; Charset="cp1251"') == "cp1251"
    assert detect(page, "text/html") == "koi8-r"
    assert detect(page, "text/plain") == "cp1252"
    assert decode("é".encode("utf-16")) == "é"


def test_a_stray_byte_does_not_overrule_a_label():
    assert detect(TEXTS["utf-8"].encode() + b"\xff ", "text/html; charset=utf-8") == "utf-8"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.binary(max_size=60), st.sampled_from(sorted(webencodings.LABELS)))
def test_any_bytes_decode(body, label):
    assert isinstance(decode(body, f"text/html; charset={label}"), str)


def test_html5lib_prescan_cases(test_data):
    for line in (test_data / "encodings/html5lib-prescan.jsonl").read_text().splitlines():
        case = json.loads(line)
        body = base64.b64decode(case["body_b64"])
        expected = webencodings.lookup(case["encoding"]).codec_info.name
        if detect(body) != expected:
            # Only UTF-8 under another label may be overruled.
            assert (prescan(body), decode(body)) == (expected, body.decode()), case["id"]


def test_real_files_without_their_declarations(test_data):
    labels = [json.loads(line) for line in (test_data / "encodings/labels.jsonl").read_text().splitlines()]
    with tarfile.open(test_data / "encodings/files.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    wrong = []
    for label in labels:
        body = re.sub(rb"(?i)(encoding|charset)\s*=", b"", files[label["file"]])
        if decode(body) != body.decode(label["python_codec"], "replace"):
            wrong.append((label["file"], detect(body)))
    print(len(labels), wrong)
    assert len(wrong) <= 0.02 * len(labels), wrong
