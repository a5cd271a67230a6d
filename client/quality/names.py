"""What a column's name or label says about what it holds."""

import re
from enum import Enum
from functools import lru_cache

_KINDS = (
    r"mode|type|kind|group|category|code|disposition|destination|source|route|method|reason|cause"
    r"|race|ethnicity|marital|occupation|religion|language|insurance|region|country|ward|department"
    r"|specialty|diagnosis|location"
)
# As databases name a coded kind: `admission_type_id`.
KIND_ID_NAME = re.compile(
    r"\b(mode|type|category|disposition|source|reason|race|ethnicity|gender|sex|status|concept) id$"
)
KIND_NAME = re.compile(
    rf"\b({_KINDS})$|{KIND_ID_NAME.pattern}"
    r"|^(mode|type|kind|route|method|reason|cause|source|place|country) (of|for)\b"
)
CODE_NAME = re.compile(
    r"\b(icd ?(o ?)?\d* ?(cm)?|(ms|apr)?drg|cpt|snomed|opcs|loinc|code|concept id)( ?\d+)?$"
    r"|^((primary|secondary|main|principal|admi\w+|discharge) )?(dx|diag|diagnosis|procedure) ?\d*$"
)
AMOUNT_NAME = re.compile(
    r"\b(n|no|num|number|count|score|scale|total|per|times|(hour|day|week|month|year)s?)\b"
)
DATE_NAME = re.compile(
    r"\b(date|datum|dob|dod|fecha|timestamp|datetime|dttm)\b"
    r"|(birth|visit|admit|admission|disch\w*|death|start|end)date|\w dt$"
)
# A spreadsheet's day numbers under such a name are dates too.
DAY_NAME = re.compile(r"(d|dt|dat) \w+|birth|born|admission|admitted|discharged?|death|visit|surgery|onset")
DURATION_NAME = re.compile(r"duration|dauer|\b(dur|wait\w*|delay|elapsed|length|los|interval)\b|time to")
ROW_NAME = re.compile(
    r"(row|line|obs|index|serial|s|sl)? ?(no|nr|num|number|name|names)?|[nx]|(x|column|unnamed) ?[01]"
)
BOOKKEEPING_NAME = re.compile(
    r"(created|entered|updated|modified|edited|checked|verified|exported|abstracted) (by|at|on)"
    r"|(data )?(entry|export) (user|clerk|operator|batch)|user ?name|abstractor|file ?name"
)

NUMBERING = r"id|identifier|no|nr|nbr|num|number|code|key"
_OTHER_THINGS = (
    r"hosp|hospital|site|cent(er|re)|clinic|facility|practice|ward|unit|bed|room|doctor|physician|surgeon|nurse"
    r"|clinician|provider|\w+ologist|caregiver|operator|gp|team"
)
OTHER_THING = re.compile(
    rf"\b({_OTHER_THINGS}|type|group|arm|batch|plate|family|household|diagnosis|icd\d*)(id)?\b"
)
OTHER_ID_NAME = re.compile(rf"\b({_OTHER_THINGS}) ?id$")
ID_NAME = re.compile(
    r"\b(id|identifier|mrn|ssn|seqn|uuid|guid|phone|zip|postcode|e ?mail|unnamed 0)\b"
    r"|\b(u?p|pt|pat|u?subj?|subject|case|record|study|site|cent(er|re)|hospital|ward|visit|unique\w*)id\b"
    r"|(patient|stay|encounter|person)id\b|^((first|last|full|patient|sur) ?)?name$"
    r"|^(patient|subject|participant|record)$"
    r"|\b(patient|pat|hosp|hospital|record|case|subject|sequence|cent(er|re)|nhs|chart|encounter"
    r"|accession|sample|specimen|account)"
    r" ?(no|nr|nbr|num|number)$"
)

_PATIENT = (
    r"patient(en)?|pat|pt|u?subj(ect)?|participant|person|respondent|individual|pa[cz]iente|proband(en)?"
)
_PLAIN = re.compile(
    rf"((\w+ )?({_PATIENT}) ?(study |sequence |unique )?({NUMBERING}|nummer|uid|uuid|pseudonym|hash)"
    rf"|id ?({_PATIENT})|unique ?pid|mrn|seqn|(medical record|nhs) (no|number)|record ?id|pseudonym|pseudo ?id"
    r"|anon(ymi[sz]ed|ymous)? ?id)( \w+ed)?"
)
_LIKELY = re.compile(
    rf"{_PATIENT}|u?[pe]id|rid|ipp|id|patient\w*id|(case|record|chart) ?({NUMBERING})|record"
)
_POSSIBLE = re.compile(rf"(study|trial|screening|random\w*|registry|unique) ?({NUMBERING})|sub ?id|uid")


class Naming(Enum):
    """How surely a name says that its column names the patient."""

    PLAIN = "plain"
    LIKELY = "likely"
    POSSIBLE = "possible"
    NONE = "none"


@lru_cache(maxsize=1 << 16)
def patient_naming(name: str, label: str = "") -> Naming:
    """A label overrules a name that is not plain: `ID` may be labelled "Hospital ID"."""
    texts = spaced(name), spaced(label)
    if any(_PLAIN.fullmatch(text) for text in texts):
        return Naming.PLAIN
    if OTHER_THING.search(texts[1]):
        return Naming.NONE
    if _LIKELY.fullmatch(texts[0]):
        return Naming.LIKELY
    return Naming.POSSIBLE if _POSSIBLE.fullmatch(texts[0]) else Naming.NONE


def may_name_a_patient(name: str) -> bool:
    return patient_naming(name) != Naming.NONE


@lru_cache(maxsize=1 << 16)
def spaced(name: str) -> str:
    """The form that the patterns above expect: `PatientID` is `patient id`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).lower().split())
