"""A text's language, keywords and summary."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import islice
from types import ModuleType

import stopwordsiso

MAX_KEYWORDS = 10
MAX_SUMMARY = 400  # characters
_SAMPLE = 20_000  # characters that keywords and the summary are drawn from
_COMMON_CHINESE = 1_000_000  # about the count of the commonest word in the segmenter's dictionary

_HAN = re.compile("[\u3400-\u9fff]+")
_KANA = re.compile("[\u3041-\u30fa]")
# A run of Han, of katakana, or of other letters with their combining marks.
_LETTER = r"[^\W_\u3040-\u30ff\u3400-\u9fff]"
_WORD = re.compile(
    rf"[\u3400-\u9fff]+|[\u30a1-\u30fa\u30fc]+|{_LETTER}+(?:[_'’\u0900-\u0963\u0981-\u0dff]+{_LETTER}*)*"
)
_URL = re.compile(r"https?://\S+")
_SENTENCE_END = re.compile(r"[。！？।]+[”’」』）]*|[.!?]+[\"”’)]*(?=\s+[^a-z\s]|$)")
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mrs?|Ms|Dr|St|Prof|Sen|Rep|Gov|Gen|No|Fig|Jr|Inc|vs|e\.g|i\.e)\.$")
_COMMON_ENGLISH = "the and that with this for are which from you have has not can it its be by or were"
_ONLY_ENGLISH = set(_COMMON_ENGLISH.split())
_DIALECTS = {"wuu": "zh", "yue": "zh", "arz": "ar", "ary": "ar"}

# stopwordsiso's English list holds subjects too, such as "index", "computer" and "fire".
_STOPWORDS = """
about above according across actually after again against all almost along already also although
always among and another any anyone anything are around available away back based because become been before
being below best better between both but called came can cannot come comes could day did different does doing
done down during each either else enough etc even ever every example few find first following for found four
from further get gets getting give given goes going good got had has have having her here hers herself him
himself his how however include includes including instead into its itself just know last later least less let
like likely look lot made make makes making many may means might more most much must need needs never new next
none nor not note nothing now off often once one only onto other others otherwise our out over own per put
rather read really right said same say says see several shall she should since some someone something still
such sure take than that the their them themselves then there therefore these they thing things think this
those though three through thus time told too two under until upon use used uses using very via want was way
well were what when where whether which while who whom whose why will with within without would year years yes
yet you your a am an as at be by do he i if in is it me my of on or so to we"""


@cache
def stopwords(language: str | None) -> set[str]:
    """Words too common to be keywords: the language's own, and those of English, which is everywhere."""
    own = stopwordsiso.stopwords(language) if language and language != "en" else ()
    return {*_STOPWORDS.split(), *own}


def language(text: str, declared: str = "") -> str | None:
    """Judged from the text, since templates often declare the wrong language; short texts trust the page."""
    step = max(400, len(text) // 3)
    sample = " ".join(text[start : start + 400] for start in range(0, len(text), step))
    han, kana = sum(map(len, _HAN.findall(sample))), len(_KANA.findall(sample))
    letters = sum(map(str.isalpha, sample))
    # A Han character says as much as several letters, and technical Chinese is full of English.
    if (han + kana) * 6 > letters and not re.search("[\uac00-\ud7a3]{2}", sample):
        return "ja" if kana * 10 > han else "zh"
    code = re.split("[-_]", declared.strip().lower())[0]
    fallback = code if re.fullmatch("[a-z]{2}", code) else None
    if letters < (100 if fallback else 20):
        return fallback
    if _is_english(sample):
        return "en"
    import py3langid

    found: str = py3langid.classify(sample)[0]
    found = _DIALECTS.get(found, found)
    return found if len(found) == 2 else fallback


def _is_english(sample: str) -> bool:
    """A quick test for plain cases, since the model costs more than the rest of a short page's analysis."""
    found = sample.lower().split()
    common = [word for word in found if word in _ONLY_ENGLISH]
    return (
        len(common) > 0.1 * len(found) and len(set(common)) > 3 and len(sample.encode()) < 1.05 * len(sample)
    )


def sentences(paragraph: str) -> list[str]:
    """The whole sentences: what follows the last stop is left out."""
    found, start = [], 0
    for end in _SENTENCE_END.finditer(paragraph):
        if not _ABBREVIATION.search(paragraph, max(0, end.end() - 8), end.end()):
            found.append(paragraph[start : end.end()].strip())
            start = end.end()
    return found


def digest(
    title: str, paragraphs: Iterable[str], code: str | None, quotable: Iterable[str] = ()
) -> tuple[list[str], str]:
    """The keywords, best first, and the summary: from the quotable paragraphs, if there are any."""
    text = _URL.sub(" ", "\n".join(prose := _first(paragraphs)))
    counts = _words(text, code)
    in_title = _words(title, code)
    weights = {
        word: (1 + math.log(count)) * _rarity(word, code) * (1.5 if word in in_title else 1)
        for word, count in counts.items()
    }
    keywords = sorted(weights, key=lambda word: -weights[word])[:MAX_KEYWORDS]
    return keywords, _summary(_first(quotable) or prose, {word: weights[word] for word in keywords}, code)


def _first(paragraphs: Iterable[str]) -> list[str]:
    taken, room = [], _SAMPLE
    for paragraph in paragraphs:
        taken.append(paragraph[:room])
        room -= len(paragraph)
        if room <= 0:
            break
    return taken


def _summary(prose: list[str], weights: dict[str, float], code: str | None) -> str:
    """Early sentences that hold the most keywords, in their own order."""
    dense = code in ("zh", "ja")
    shortest, room = (10, MAX_SUMMARY // 2) if dense else (30, MAX_SUMMARY)
    found = (s for paragraph in prose for s in sentences(paragraph) if shortest <= len(s) <= room)
    candidates = list(dict.fromkeys(islice(found, 40)))
    if not candidates:
        start = " ".join(" ".join(prose).split())
        return start if len(start) <= room else start[: room - 1].rsplit(" ", 1)[0] + "…"

    def worth(place: int) -> float:
        sentence = candidates[place].lower()
        return (1 + sum([weight for word, weight in weights.items() if word in sentence])) / math.sqrt(
            place + 2
        )

    chosen: list[int] = []
    for place in sorted(range(len(candidates)), key=worth, reverse=True)[:6]:
        if len(chosen) < 3 and len(candidates[place]) <= room:
            chosen.append(place)
            room -= len(candidates[place]) + 1
    return ("" if dense else " ").join(candidates[place] for place in sorted(chosen))


def _words(text: str, code: str | None) -> dict[str, int]:
    """How often each word occurs that could be a keyword."""
    found: dict[str, int] = {}
    stop = stopwords(code)
    for run, count in Counter(_WORD.findall(text.lower().replace("’", "'"))).items():
        if run in stop:
            continue
        if run[0] < "\u3040" or run[0] > "\u9fff":
            run = run.removesuffix("'s")
            is_word = len(run) > (1 if run[0] > "\u9fff" else 2) and not run[0].isdigit() and "'" not in run
            parts = [run] if is_word else []
        else:
            parts = _chinese().cut(run) if code == "zh" else [run]
        for word in parts:
            if 1 < len(word) <= 40 and word not in stop:
                found[word] = found.get(word, 0) + count
    return found


def _rarity(word: str, code: str | None) -> float:
    if code == "zh" and _HAN.match(word):
        if not _chinese().has_word(word):  # only the segmenter's guess
            return 2 / 3
        return min(math.log1p(_COMMON_CHINESE / _chinese().suggest_freq(word)), 9) / 6
    # With no corpus to count in, length stands in for rarity.
    return (0.7 if code == "zh" else 1) * math.sqrt(min(len(word), 7) / 7)


def _chinese() -> ModuleType:
    import rjieba  # slow to load, and only Chinese needs it

    return rjieba
