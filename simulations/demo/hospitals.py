"""The ten simulated hospitals: whom each one sees, and how it keeps its records."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hospital:
    name: str
    patients: int
    severity: float = 0.0  # In standard deviations of disease activity; a referral centre's is high.
    mean_age: float = 53.0
    untested: tuple[str, ...] = ()

    suffix: str = ".csv"
    headers: str = ""  # A style in headers.toml; otherwise the study's own names.
    no_yes: tuple[object, object] = ("no", "yes")
    sexes: tuple[object, object] = ("female", "male")
    smoking: tuple[object, object, object] = ("never", "former", "current")
    labelled: bool = False  # Whether the file or its dictionary explains the codes.
    units: Mapping[str, tuple[str, float]] = field(default_factory=dict)  # With the factor from the study's.
    blank: str = ""
    missing_code: int | None = None
    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"

    slips: Mapping[str, object] = field(default_factory=dict)  # What a few cells of a column hold in error.
    repeats: int = 0  # Rows that were exported twice.
    confirmed_levels: tuple[str, ...] = ()  # Variables whose codes the steward had to explain.
    unconfirmed: tuple[str, ...] = ()  # Variables whose suggested match the steward has not yet confirmed.


_SI = {"creatinine": ("µmol/L", 88.4), "hemoglobin": ("g/L", 10)}
_PER_DECILITRE = dict.fromkeys(["igg", "igm", "c3", "c4"], ("mg/dL", 100.0))
_PER_MICROLITRE = dict.fromkeys(["leukocytes", "lymphocytes", "platelets"], ("/µL", 1000.0))

HOSPITALS = [
    Hospital("alder", 1050, severity=0.1),
    Hospital(
        "birch", 820, severity=-0.1, mean_age=56, headers="german",
        no_yes=("nein", "ja"), sexes=("w", "m"), smoking=("nie", "früher", "aktuell"),
        units={"crp": ("mg/dL", 0.1), **_PER_DECILITRE},
        blank="k.A.", separator=";", decimal=",", encoding="cp1252",
        slips={"ldh": "hämolytisch"}, confirmed_levels=("smoking",), unconfirmed=("splenomegaly",),
    ),
    Hospital(
        "cedar", 640, severity=0.45, mean_age=50, suffix=".tsv", headers="greek",
        no_yes=("όχι", "ναι"), sexes=("γυναίκα", "άνδρας"), smoking=("ποτέ", "πρώην", "νυν"),
        units=_PER_DECILITRE | _PER_MICROLITRE, blank="-", separator="\t",
        slips={"age": 0}, confirmed_levels=("smoking",),
    ),
    Hospital(
        "elm", 560, severity=0.2, untested=("salivary_flow",), suffix=".sav", headers="italian",
        no_yes=(2, 1), sexes=(2, 1), smoking=(1, 2, 3), labelled=True,
        units={"disease_duration": ("months", 12)}, slips={"hemoglobin": 132},
    ),
    Hospital(
        "fir", 480, severity=-0.3, mean_age=57, suffix=".parquet", headers="warehouse",
        no_yes=(False, True), sexes=("F", "M"), smoking=("NEVER", "FORMER", "CURRENT"),
        units=_SI, unconfirmed=("beta2_microglobulin",),
    ),
    Hospital(
        "hazel", 420, mean_age=51, headers="redcap",
        no_yes=(0, 1), sexes=(1, 2), smoking=(0, 1, 2), labelled=True, slips={"bmi": 245}, repeats=3,
    ),
    Hospital(
        "larch", 350, severity=-0.2, mean_age=55, untested=("ldh",), headers="spanish",
        no_yes=("No", "Sí"), sexes=("M", "H"), smoking=("Nunca", "Exfumador", "Fumador"),
        missing_code=-1, separator=";", encoding="utf-8-sig", confirmed_levels=("sex", "smoking"),
    ),
    Hospital(
        "maple", 297, severity=-0.05, suffix=".dta", headers="codes",
        no_yes=(0, 1), sexes=(0, 1), smoking=(1, 2, 3), labelled=True,
        units={"creatinine": ("umol/L", 88.4), "hemoglobin": ("mmol/L", 0.6206)},
    ),
    Hospital(
        "oak", 241, severity=0.3, mean_age=49, suffix=".xlsx", headers="french",
        no_yes=("Non", "Oui"), sexes=("Femme", "Homme"), smoking=("Jamais", "Sevré", "Actif"),
        units=_SI, blank="?", slips={"platelets": "amas"}, confirmed_levels=("smoking",),
    ),
    Hospital(
        "willow", 150, severity=0.15, mean_age=58, untested=("focus_score", "igm"), headers="codes",
        no_yes=("N", "Y"), sexes=(2, 1), smoking=("Never ", "Former", "Current"),
        missing_code=9999, slips={"esr": "clotted"}, confirmed_levels=("sex",),
    ),
]  # fmt: skip
