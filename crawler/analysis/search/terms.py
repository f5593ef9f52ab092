"""Prepares text for FTS5's tokenizer, which splits at punctuation, folds case and accents, and stems.

The tokenizer would take a whole Chinese sentence for one word, and `__init__` for `init`. So scripts without
spaces are cut into overlapping pairs of characters, and identifiers are also indexed whole.
"""

import re
import unicodedata

TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* Nd Nl M* Co'"

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, without their punctuation. Korean has spaces, but joins
# particles to its words.
_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3\u3005\u3041-\u3096\u30a1-\u30fa\u30fc"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
)
RUN = re.compile(f"[{_UNSPACED}]+")

# The tokenizer keeps private-use characters, so they can stand for what it would drop.
_FILTER = "\ue000"
_KEPT = str.maketrans("_+#", "\ue001\ue002\ue003")
_UNUSABLE = re.compile(
    "[\x00\ud800-\udfff\ue000-\ue003\U0001f000-\U0001faff]"
)  # SQLite takes new emoji for letters
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufe00-\ufe0f]")
_VARIANTS = re.compile("[\ufb00-\ufdff\uff00-\uffef]+")
_IDENTIFIER = re.compile(r"(?<!\w)(?:[^\W_]*+_\w*+|[^\W\d]\w*+(?:\+\+|#)(?!\w))")


def normal(text: str) -> str:
    """One spelling for full-width letters, ligatures and composed accents."""
    if text.isascii():
        return text.replace("\0", " ")
    text = _INVISIBLE.sub("", _UNUSABLE.sub(" ", text))
    return unicodedata.normalize(
        "NFC", _VARIANTS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    )


def pairs(run: str) -> list[str]:
    """A term that starts at each character: the overlapping pairs, and then the last character."""
    return [run[at : at + 2] for at in range(len(run))]


def words(text: str) -> str:
    """Normal text as it is indexed, in order."""
    return text if text.isascii() else RUN.sub(lambda run: f" {' '.join(pairs(run[0]))} ", text)


def identifiers(text: str) -> list[str]:
    """A single term for each name such as `__init__`, `work_mem` or `C++` in normal text."""
    if "_" not in text and "++" not in text and "#" not in text:
        return []
    return [name.translate(_KEPT) for name in _IDENTIFIER.findall(RUN.sub(" ", text)) if name.strip("_")]


def extras(text: str) -> str:
    """The terms that `words` lacks: whole identifiers, and single characters of scripts without spaces."""
    runs = [] if text.isascii() else RUN.findall(text)
    return " ".join([*identifiers(text), *(character for run in runs for character in run[:-1])])


def filter_term(name: str, value: object) -> str:
    """The term of a page with this site, language or kind. No text gives such a term."""
    return f"{_FILTER}{name}{str(value).encode(errors='replace').hex()}{_FILTER}"
