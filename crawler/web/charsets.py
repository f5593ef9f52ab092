"""A body's character encoding: its BOM, then the first label that its bytes bear out, then a guess."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache

# The standard asks for 1,024 bytes, but browsers also obey a later <meta> by parsing again.
PRESCAN_BYTES = 16 * 1024
_SAMPLE_BYTES = 32 * 1024

_BOMS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))
_MULTIBYTE = ("gb18030", "big5hkscs", "cp932", "euc_jp", "cp949")
_GUESSES = (
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
    *(f"cp{page}" for page in (866, 874, *range(1250, 1259))),
    *("koi8-r", "koi8-u", "mac-cyrillic", "iso8859-2", "iso8859-5", "iso8859-7"),
)
_SUPERSETS = {"gbk": "gb18030", "x-user-defined": "cp1252", "iso2022_jp": "iso2022_jp_ext"}

_CHARSET = re.compile(r"""charset\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;,"'][^\s;,]*))""", re.IGNORECASE)
_ATTRIBUTE = rb"""[\s/]*+([^\s/>][^\s/>=]*+)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|([^\s>]*+)))?+"""
_ATTRIBUTES = re.compile(_ATTRIBUTE)
_MARKUP = re.compile(
    rb"<(?:!(?=--).*?(?:-->|\Z)|(?:(?P<meta>meta)(?=[\s/])|/?[a-z][^\s>]*+)"
    rb"(?P<attributes>(?:"
    + re.sub(rb"\((?!\?)", b"(?:", _ATTRIBUTE)
    + rb")*+)[\s/]*+(?P<end>>?)|[!/?][^>]*+)",
    re.IGNORECASE | re.DOTALL,
)
_XML_LABEL = re.compile(rb"""\s*<\?xml[^>]{0,100}?encoding\s*=\s*["']([^"'>]{1,40})["']""")
_HIGH = bytes(range(128, 256))
_HIGH_RUN = re.compile(rb"[\x80-\xff]{4,}")
_HIGH_TEXT = re.compile(rb"[\x80-\xff][^<>]*")


def detect(body: bytes, content_type: str = "") -> str:
    """The name of the Python codec that decodes the body."""
    for bom, codec in _BOMS:
        if body.startswith(bom):
            return codec
    for codec in _labels(body, content_type):
        if _fits(body, codec):
            return codec
    return _guess(body)


def decode(body: bytes, content_type: str = "") -> str:
    """The body as text, without its BOM; bytes that cannot be decoded become U+FFFD."""
    return body.decode(detect(body, content_type), "replace").removeprefix("\ufeff")


def prescan(body: bytes) -> str | None:
    """The codec that a page's <meta> declares, found as the HTML standard's prescan finds it."""
    head = body[:PRESCAN_BYTES]
    if b"charset" not in head.lower():
        return None
    for tag in _MARKUP.finditer(head):
        if not (tag["meta"] and tag["end"]):
            continue
        values: dict[bytes, bytes] = {}
        for name, *value in _ATTRIBUTES.findall(tag["attributes"]):
            values.setdefault(name.lower(), b"".join(value))
        codec = None
        if b"charset" in values:
            codec = _codec(values[b"charset"].decode("latin-1"))
        elif values.get(b"http-equiv", b"").lower() == b"content-type":
            codec = _charset_parameter(values.get(b"content", b"").decode("latin-1"))
        if codec:
            # A label that could be read as ASCII is not in UTF-16.
            return "utf-8" if codec.startswith("utf-16") else codec
    return None


def _labels(body: bytes, content_type: str) -> Iterator[str]:
    if codec := _charset_parameter(content_type):
        yield codec
    if not content_type.lower().startswith("text/plain") and (codec := prescan(body)):
        yield codec
    if (label := _XML_LABEL.match(body, 0, 256)) and (codec := _codec(label[1].decode("latin-1"))):
        yield codec


def _charset_parameter(content_type: str) -> str | None:
    found = _CHARSET.search(content_type)
    return _codec(found[1] or found[2] or found[3] or "") if found else None


def _codec(label: str) -> str | None:
    label = label.strip().lower()
    if label == "utf-8":
        return label
    return _look_up(label) if label.isascii() and len(label) < 40 else None


@lru_cache(maxsize=256)
def _look_up(label: str) -> str | None:
    import webencodings

    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name == "replacement":
        return None
    name: str = encoding.codec_info.name
    return _SUPERSETS.get(name, name)


def _fits(body: bytes, codec: str) -> bool:
    """False when the label is plainly wrong for these bytes."""
    if codec.startswith("utf-16"):
        return b"\0" in body or not (body.isascii() or b"</" in body)
    if body.isascii():
        return True
    if codec == "utf-8":
        return _is_mostly(body, codec, good_per_bad=2)
    if codec in _MULTIBYTE:
        # A few double-byte characters can be valid UTF-8 by chance; many cannot.
        if _is_valid(body, "utf-8") and (_count_high(body) > 24 or not _is_valid(body, codec)):
            return False
        return _is_mostly(body, codec, good_per_bad=20)
    if _is_valid(body, "utf-8"):
        return False
    if codec == "cp1252":
        # Servers add this label by default. Western text has lone accents, not whole words of them.
        sample = _sample(body)
        in_runs = sum(len(run) for run in _HIGH_RUN.findall(sample) if len(set(run)) > 2)
        return in_runs < 8 or in_runs * 3 < _count_high(sample)
    return True


def _is_valid(body: bytes, codec: str) -> bool:
    try:
        body.decode(codec)
    except UnicodeDecodeError:
        return False
    return True


def _is_mostly(body: bytes, codec: str, good_per_bad: int) -> bool:
    """Whether the body is in this codec but for stray bytes or a cut in its last character."""
    if _is_valid(body, codec):
        return True
    text = body.decode(codec, "replace").removesuffix("\ufffd")
    bad = text.count("\ufffd")
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    return good > 0 and good >= bad * good_per_bad


def _count_high(data: bytes) -> int:
    return len(data) - len(data.translate(None, _HIGH))


def _sample(body: bytes) -> bytes:
    """The text around non-ASCII bytes, without the markup that would drown it."""
    sample = bytearray()
    done = 0
    for found in _HIGH_TEXT.finditer(body):
        start = max(done, found.start() - 200)
        done = found.end()
        sample += body[start:done].rpartition(b">")[2] + b"\n"
        if len(sample) >= _SAMPLE_BYTES:
            break
    return bytes(sample[:_SAMPLE_BYTES])


def _guess(body: bytes) -> str:
    if body.startswith(b"<\0") and body[3:4] == b"\0":
        return "utf-16-le"
    if body.startswith(b"\0<\0"):
        return "utf-16-be"
    if body.isascii():
        return "iso2022_jp_ext" if b"\x1b$B" in body or b"\x1b$@" in body else "cp1252"
    if _is_mostly(body, "utf-8", good_per_bad=2):
        return "utf-8"
    sample = _sample(body)
    if _count_high(sample) < (4 if _HIGH_RUN.search(sample) else 8):
        return "cp1252"  # too little to judge by
    best, confidence = _likeliest(sample)
    for codec in _MULTIBYTE:
        # One stray byte makes chardet rule an encoding out, so ask again without the strays.
        if not _is_valid(sample, codec) and _is_mostly(sample, codec, good_per_bad=50):
            cleaned = sample.decode(codec, "ignore").encode(codec, "ignore")
            guess, sureness = _likeliest(cleaned)
            if guess == codec and (sureness > confidence or best not in _MULTIBYTE):
                best, confidence = guess, sureness
    return best


def _likeliest(sample: bytes) -> tuple[str, float]:
    import chardet

    found = chardet.detect(sample, include_encodings=_GUESSES, compat_names=False)
    codec = codecs.lookup(found["encoding"] or "cp1252").name
    return "euc_jp" if codec == "euc_jis_2004" else codec, found["confidence"]
