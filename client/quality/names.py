"""What a column's name or label says about what it holds."""

import re
from functools import lru_cache

KIND_NAME = re.compile(
    r"\b(mode|type|kind|group|category|code|disposition|destination|source|route|method|reason|cause"
    r"|race|ethnicity|marital|occupation|religion|language|insurance|region|country|ward|department"
    r"|specialty|diagnosis|location)$"
    r"|^(mode|type|kind|route|method|reason|cause|source|place|country) (of|for)\b"
)
AMOUNT_NAME = re.compile(
    r"\b(n|no|num|number|count|score|scale|total|per|times|(hour|day|week|month|year)s?)\b"
)
DATE_NAME = re.compile(r"\b(date|datum|dob|fecha|timestamp)\b|(birth|visit|admit|admission)date")
ID_NAME = re.compile(
    r"\b(id|identifier|mrn|ssn|seqn|uuid|guid|phone|zip|postcode|e ?mail|unnamed 0)\b"
    r"|\b(u?p|pt|pat|u?subj?|subject|case|record|study|site|cent(er|re)|hospital|ward|visit|unique\w*)id\b"
    r"|(patient|stay|encounter|person)id\b|^((first|last|full|patient|sur) ?)?name$"
    r"|^(patient|subject|participant|record)$"
    r"|\b(patient|pat|hosp|hospital|record|case|subject|sequence|cent(er|re)|nhs|chart)"
    r" ?(no|nr|nbr|num|number)$"
)
_PATIENT_NAME = re.compile(r"patient|\bpat|pid\b|subj|record|mrn|participant|person|seqn|^(study )?id$")


def may_name_a_patient(name: str) -> bool:
    return bool(_PATIENT_NAME.search(spaced(name)))


@lru_cache(maxsize=1 << 16)
def spaced(name: str) -> str:
    """The form that the patterns above expect: `PatientID` is `patient id`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).lower().split())
