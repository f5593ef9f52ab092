"""Made-up prose with the word frequencies of a real language, so that it compresses like one."""

import itertools
import random

_COMMON = "the of and to in a is that for with as on by from at this are it or which"
_SYLLABLES = [start + vowel for start in "bdfghklmnprstv" for vowel in "aeiou"]


def _invent(count: int) -> list[str]:
    rng = random.Random(0)
    words: dict[str, None] = {}
    while len(words) < count:
        ending = rng.choice(["", "", "n", "r", "s", "l"])
        words["".join(rng.choices(_SYLLABLES, k=rng.randint(2, 3))) + ending] = None
    return list(words)


NOUNS = _invent(5000)
_WORDS = _COMMON.split() + NOUNS
_ZIPF = list(itertools.accumulate(1 / (rank + 3) for rank in range(len(_WORDS))))


def title(rng: random.Random) -> str:
    return " ".join(rng.choices(NOUNS, k=rng.randint(2, 3))).capitalize()


def sentence(rng: random.Random) -> str:
    return " ".join(rng.choices(_WORDS, cum_weights=_ZIPF, k=rng.randint(7, 18))).capitalize() + "."
