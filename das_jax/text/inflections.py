"""The other forms of a listed word: English plurals and singulars, and Korean particles."""

import re
import unicodedata

_SHORTEST = 3  # Or "i" would match "is", and "mr" would match "mrs".
_IRREGULAR = {
    **{"child": "children", "person": "people", "foot": "feet", "tooth": "teeth"},
    **{"mouse": "mice", "goose": "geese", "alumnus": "alumni", "alumna": "alumnae"},
    **{"diagnosis": "diagnoses", "psychosis": "psychoses", "neurosis": "neuroses"},
}
_ENDINGS = {
    **{"man": "men", "wife": "wives", "life": "lives", "knife": "knives", "thief": "thieves"},
    **{"lf": "lves", "leaf": "leaves", "child": "children", "person": "people"},
}
# These look like the plural of a word that they have nothing to do with.
_NOT_PLURALS = frozenset(
    {"news", "does", "this", "thus", "plus", "lens", "mars", "goods", "means", "aids", "odds"}
    | {"omen", "amen", "semen", "ramen", "carmen", "yemen", "species", "series"}
)
_KOREAN_PARTICLES = (
    *("", "이", "가", "은", "는", "을", "를", "의", "에", "에서", "에게", "에는", "와", "과"),
    *("도", "만", "로", "으로", "이다", "입니다", "인", "께서", "한테", "부터", "까지"),
)


def plurals(word: str) -> list[str]:
    """Lists the English plurals of a lower-case word, the likeliest first."""
    if not re.fullmatch(rf"[a-z\u0300-\u036f]{{{_SHORTEST},}}", word):
        return []
    found = [_IRREGULAR[word]] if word in _IRREGULAR else []
    found += [word.removesuffix(a) + b for a, b in _ENDINGS.items() if word.endswith(a)]
    if re.search("[^aeiou]y$", word):
        found.append(word[:-1] + "ies")
    if re.search("([sxz]|[cs]h)$", word):
        found.append(word + "es")
    if not word.endswith(("s", "x", "z", "sh")):
        found += [word + "s", word + "es"] if word.endswith("o") else [word + "s"]
    return [form for form in dict.fromkeys(found) if form not in _NOT_PLURALS]


def singulars(word: str) -> list[str]:
    """Lists the words whose English plural this could be, the likeliest first."""
    guesses = [one for one, many in _IRREGULAR.items() if many == word]
    guesses += [word.removesuffix(b) + a for a, b in _ENDINGS.items() if word.endswith(b)]
    guesses += [word[:-3] + "y", word[:-2], word[:-1]]
    return [guess for guess in dict.fromkeys(guesses) if word in plurals(guess)]


def with_particles(word: str) -> list[str]:
    """Lists a Korean noun with each common particle, which is written without a space."""
    if not re.search("[\u1100-\u11ff]$", word):
        return []
    endings = (plural + particle for plural in ("", "들") for particle in _KOREAN_PARTICLES)
    return [word + unicodedata.normalize("NFKD", ending) for ending in endings if ending]
