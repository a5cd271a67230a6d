"""What people write in cells: marks for missing, and spellings of yes, no, female and male."""

import re
import unicodedata
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(word.strip().casefold() for word in text.split("|"))


_MISSING = _words(
    """na | n/a | n.a | n.a. | n\\a | nan | nat | null | \\n | missing | missing value | missing data | blank
    | empty | unknown | unk | not known | not available | not recorded | not reported | not stated
    | not specified | not documented | not provided | not collected | not answered | no data | no answer
    | unavailable | undefined | not asked | not ascertained | not obtained | not given | no information | no response
    | nask | asku | navu | asked but unknown | prefer not to say | prefer not to answer | refusal | system missing
    | refused | declined | don't know | dont know | do not know | k.a. | k. a. | keine angabe | unbekannt
    | fehlt | fehlend | inconnu | inconnue | manquant | non renseigné | desconocido | sin datos | sconosciuto
    | mancante | onbekend | desconhecido | άγνωστο"""
)
# Missing among numbers or among yes and no, but a fair level of a category: treatment "none", stage "NR".
_MISSING_UNLESS_LEVEL = _words(
    """none | nil | nd | n.d. | n.d | n/d | nr | nk | n/k | ns | nm | not done | not measured | not tested
    | not assessed | not applicable | not performed | pending | tbd | - | − | ni | nav | msk | inv"""
)
_AMOUNTS_OF_NOTHING = _words("none | nil | - | −")
# How labels go on, as in "Missing: other", "Item not applicable" and "Refused to answer".
_MISSING_LABEL = re.compile(
    r"^(missing|refus(ed|al)|unknown|don.?t know|no (answer|response|data|information))\b"
    r"(?! (teeth|tooth|primary|origin|cause|treatment|surgery))"
    r"|\bnot (asked|ascertained|answered|recorded|collected|available|known)$"
)
_NO_AMOUNT_LABEL = re.compile(
    r"\b(not applicable|inapplicable|skip(ped)?|not (measured|done|tested)|invalid|missing)\b"
)
_DASH = re.compile(r"[−–—](?=.)|(?<=.)[−–—]")  # as a word processor writes a hyphen
_INVISIBLE = re.compile("[\0\u200b\ufeff\xad]")
_MARKS = re.compile(r"[-−–—?.*_/ ]*|\.[a-z]")  # Stata and SAS write .a to .z.
_SPREADSHEET_ERROR = re.compile(r"#{2,}|#[^\s#]+[!?]|#(n/a|n/d|nv|n/b|yok|н/д|na|n/a n/a)|err:\d{3}")
_PLAIN_NUMBER = re.compile(r"([+-]?)0*(\d+?)(?:[.,]0{1,2}|\.0*)?|[+-]?(\d*\.\d+|\d+\.?\d*e[+-]?\d{1,2})")
_CODE_BEFORE_LABEL = re.compile(r"^\d+\s*[-_.:=,) ]\s*(?=[^\W\d])")

_MEANINGS = {
    "no": """0 | no | n | false | f | neg | negative | absent | unchecked | nein | non | não | nao | nee | nej
        | όχι | hayır | falsch | faux | falso | negativ | négatif | negativo""",
    "yes": """1 | yes | y | true | t | pos | positive | present | checked | + | ja | j | oui | sí | sì
        | si | sim | ναι | evet | wahr | vrai | verdadero | vero | positiv | positif | positivo""",
    "female": """female | f | w | woman | women | girl | weiblich | frau | femme | féminin | mujer | femenino
        | femmina | femminile | donna | feminino | vrouw | γυναίκα | θήλυ | kadın""",
    "male": """male | m | man | men | boy | männlich | mann | homme | masculin | hombre | varón | masculino
        | maschio | maschile | uomo | άνδρας | άρρεν | erkek""",
}
MEANINGS = {meaning: _words(spellings) for meaning, spellings in _MEANINGS.items()}
NO_YES, SEXES = ("no", "yes"), ("female", "male")


@lru_cache(maxsize=1 << 16)
def value_key(text: str) -> str:
    """One spelling for a value: `" Male"` is `"male"`, and `"1.0"` is `"1"`."""
    text = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split())
    key = _DASH.sub("-", text.casefold()).replace("’", "'")
    if key.endswith(".") and key[:-1].replace(" ", "").isalpha():
        key = key[:-1]
    if len(key) == 2 and key[0] == key[1] and key.isalpha():
        return text  # The genotypes AA, Aa and aa differ in case alone.
    if not (number := _PLAIN_NUMBER.fullmatch(key)):
        return key
    return str(int(number[1] + number[2])) if number[2] and len(key) < 100 else number_text(float(key))


def number_text(number: float) -> str:
    return str(int(number)) if number.is_integer() and abs(number) < 1e18 else repr(number)


@lru_cache(maxsize=1 << 16)
def is_missing(text: str, *, among_levels: bool = False) -> bool:
    """Whether a cell is a usual word or mark for missing, in brackets or not, or a spreadsheet's error."""
    key = value_key(text).strip("()[]<>{} ")
    if key in _MISSING_UNLESS_LEVEL:
        return not among_levels
    return key in _MISSING or bool(_MARKS.fullmatch(key) or _SPREADSHEET_ERROR.fullmatch(key))


@lru_cache(maxsize=1 << 16)
def labels_a_gap(label: str, *, among_levels: bool = False) -> bool:
    """Whether a code's label says that there is no value. "None" labels an amount, and so is no gap."""
    key = re.sub(r"^-?\d+\W+(?=[^\W\d])", "", value_key(label))
    if not key or key in _AMOUNTS_OF_NOTHING:
        return False
    if is_missing(key, among_levels=among_levels) or _MISSING_LABEL.search(key):
        return True
    return not among_levels and bool(_NO_AMOUNT_LABEL.search(key))


@lru_cache(maxsize=1 << 16)
def meaning(text: str, pair: tuple[str, str]) -> int | None:
    """Which of the pair, `NO_YES` or `SEXES`, a value spells, also after a code as in `1_yes`."""
    key = _CODE_BEFORE_LABEL.sub("", value_key(text))
    return next((side for side, name in enumerate(pair) if key in MEANINGS[name]), None)
