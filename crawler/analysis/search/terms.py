"""Text as search terms. A text is cut into tokens, and each token is indexed under one or two terms.

A token is a word or, in a script without spaces, a character with the one after it. A word's term is its
stem in the page's language, without case or accents.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

import regex
from Stemmer import Stemmer

BREAK = "\x1e"  # a token without terms, which no phrase can span
_VERBATIM = "\ue000"  # starts a token that is its own term; no word has it
_LONGEST_WORD = 100

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, without their punctuation. Korean has spaces, but joins
# particles to its words.
_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3\u3005\u3041-\u3096\u30a1-\u30fa\u30fc"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
)
RUN = re.compile(f"[{_UNSPACED}]+")
# Unlike `re`, `regex` knows the marks that Arabic and Indian words are written with.
_WORD = regex.compile(rf"[\p{{L}}\p{{Nd}}\p{{Nl}}][\p{{L}}\p{{Nd}}\p{{Nl}}\p{{M}}\u200d]*|{BREAK}")
_ASCII_WORD = re.compile(f"[A-Za-z0-9]+|{BREAK}")
_IDENTIFIER = re.compile(r"(?<!\w)(?:[^\W_]*+_\w*+|[^\W\d]\w*+(?:\+\+|#)(?!\w))")
_INVISIBLE = re.compile("[\xad\u200b\u2060\ud800-\udfff]")
_HALF_WIDTH_KANA = re.compile("[\uff66-\uff9f]+")
# Letters that people type for one another, although Unicode does not derive one from the other.
_SAME_LETTERS = {"æ": "ae", "œ": "oe", "ı": "i", "ð": "d", "þ": "th"}
_SAME_LETTERS |= {"ى": "ي", "ی": "ي", "ة": "ه", "ک": "ك", "ٱ": "ا", "\u0640": "", "\u200d": ""}


def normal(text: str) -> str:
    """The text as it is cut into tokens. It looks the same, but has one spelling for composed letters."""
    if text.isascii():
        return text
    text = _HALF_WIDTH_KANA.sub(lambda run: unicodedata.normalize("NFKC", run[0]), _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text)


def tokens(text: str) -> list[str]:
    """The tokens of normal text, in order."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return [token for _, token in located_tokens(text)] if RUN.search(text) else _WORD.findall(text)


def located_tokens(text: str) -> Iterator[tuple[int, str]]:
    """Each token of normal text with its offset. The last token of a run has only one character."""
    start = 0
    for run in RUN.finditer(text):
        yield from ((word.start(), word[0]) for word in _WORD.finditer(text, start, run.start()))
        start = run.end()
        yield from ((at, text[at : min(at + 2, start)]) for at in range(*run.span()))
    yield from ((word.start(), word[0]) for word in _WORD.finditer(text, start))


def identifiers(text: str) -> list[str]:
    """A token for each whole name such as `__init__`, `work_mem` or `C++` in normal text."""
    if "_" not in text and "++" not in text and "#" not in text:
        return []
    names = _IDENTIFIER.findall(RUN.sub(" ", text))
    return [_VERBATIM + folded(name[:_LONGEST_WORD]) for name in names if name.strip("_")]


def filter_token(name: str, value: object) -> str:
    """The token of a page with this site, language or kind. No text gives such a token."""
    return f"{_VERBATIM} {name} {value!a}"


def stemming_language(language: str | None) -> str:
    """The language if it has a stemmer, and else English, whose words stand in texts of every language."""
    code = "no" if language in ("nb", "nn") else language or "en"
    return code if _stemmer(code) else "en"


def indexed_terms(token: str, language: str) -> tuple[str, ...]:
    """The terms under which a token is indexed. In a run they include its character alone."""
    return (token, token[0]) if len(token) == 2 and RUN.match(token) else sought_terms(token, language)


@lru_cache(1 << 16)
def sought_terms(token: str, language: str) -> tuple[str, ...]:
    """The terms that find a token in the pages of one `stemming_language`."""
    if token == BREAK:
        return ()
    if token[0] == _VERBATIM or RUN.match(token):
        return (token,)
    word, stemmer = unicodedata.normalize("NFKC", token[:_LONGEST_WORD]).lower(), _stemmer(language)
    # A stemmer needs the accents, and may cut a word that is typed without them elsewhere.
    stems = {folded((stemmer and stemmer.stemWord(form)) or form) for form in {word, folded(word)}}
    return tuple(f"{language} {stem}" for stem in sorted(stems))


def folded(word: str) -> str:
    """The word without case, accents and optional vowel marks."""
    if word.isascii():
        return word.lower()
    return "".join(map(_base_letter, unicodedata.normalize("NFKD", word).casefold()))


@cache
def _base_letter(character: str) -> str:
    # Other classes of marks belong to the spelling: those of Indian scripts, Thai, Tibetan and kana.
    if (mark := unicodedata.combining(character)) == 7 or 10 <= mark <= 36 or mark >= 200:
        return ""
    if character.isdecimal():
        return str(int(character))
    # Such as "LATIN SMALL LETTER L WITH STROKE", which has no decomposition.
    if base := re.match("LATIN SMALL LETTER (.) WITH ", unicodedata.name(character, "")):
        return base[1].lower()
    return _SAME_LETTERS.get(character, character)


@cache
def _stemmer(language: str) -> Stemmer | None:
    try:
        return Stemmer(language, 0)
    except KeyError:
        return None
