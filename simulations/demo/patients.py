"""Simulated patients. The risk factors point the way that published ones do; their sizes are invented."""

import numpy as np
import pandas as pd

from wardround.common.outcomes.links import sigmoid
from wardround.common.protocol.records import Flags, Floats
from wardround.simulations.demo.hospitals import HOSPITALS, Hospital

# The share of patients in whom a test was not done.
_NOT_DONE = {
    "bmi": 0.08, "smoking": 0.06, "schirmer": 0.12, "salivary_flow": 0.25, "focus_score": 0.22,
    "ldh": 0.15, "esr": 0.05, "crp": 0.04, "rheumatoid_factor": 0.03, "cryoglobulins": 0.12,
    "monoclonal_gammopathy": 0.1, "igg": 0.06, "igm": 0.1, "c3": 0.05, "c4": 0.05, "beta2_microglobulin": 0.2,
}  # fmt: skip


def simulate(seed: int = 0) -> dict[str, pd.DataFrame]:
    """Each hospital's patients in the study's names, units and levels. A test not done is missing."""
    return {
        hospital.name: _patients(hospital, np.random.default_rng([seed, number]))
        for number, hospital in enumerate(HOSPITALS)
    }


def _patients(hospital: Hospital, random: np.random.Generator) -> pd.DataFrame:
    size = hospital.patients
    table = _findings(hospital, random)
    table["lymphoma"] = random.random(size) < sigmoid(_log_odds(table))
    for name in table.select_dtypes(bool):
        no, yes = ("female", "male") if name == "sex" else ("no", "yes")
        table[name] = np.where(table[name], yes, no)
    thoroughness = random.uniform(0.6, 1.4)
    for name, share in _NOT_DONE.items():
        table[name] = table[name].mask(
            random.random(size) < (1 if name in hospital.untested else share * thoroughness)
        )
    table.insert(0, "patient_id", [f"SIM-{hospital.name[0].upper()}{row:04}" for row in range(1, size + 1)])
    return table


def _findings(hospital: Hospital, random: np.random.Generator) -> pd.DataFrame:
    """Four hidden traits make the findings go together as they do in clinics."""
    size = hospital.patients

    def around(centre: Floats | float, spread: float) -> Floats:
        return random.normal(centre, spread, size)

    def found(log_odds: Floats | float) -> Flags:
        return random.random(size) < sigmoid(log_odds)

    def measured(median: float, shift: Floats, spread: float, low: float, high: float, digits: int) -> Floats:
        """A skewed laboratory value, within the limits of its assay."""
        return np.asarray(median * np.exp(around(shift, spread)), float).clip(low, high).round(digits)

    b_cells = around(hospital.severity, 1)
    vasculitis = around(0.5 * b_cells, 0.85)
    dryness = around(0.3 * b_cells, 0.95)
    inflammation = around(0.3 * b_cells, 0.95)
    age = np.round(np.clip(around(hospital.mean_age - 2 * b_cells, 12.5), 18, 90))
    older = (age - 53) / 13
    male = found(-2.7)
    ro = found(1.0 + 1.2 * b_cells)
    renal = found(-3.3 + 0.6 * vasculitis)
    leukocytes = measured(5.6, -0.1 * b_cells + 0.05 * inflammation, 0.27, 1.2, 25, 1)
    return pd.DataFrame(
        {
            "age": age,
            "sex": male,
            "disease_duration": np.minimum(measured(6, 0.1 * dryness, 0.7, 0.1, 40, 1), age - 12),
            "bmi": measured(25.5, 0.02 * older, 0.16, 15, 55, 1),
            "smoking": random.choice(["never", "former", "current"], size, p=[0.66, 0.23, 0.11]),
            "dry_eyes": found(2.5 + 0.9 * dryness),
            "dry_mouth": found(2.7 + dryness),
            "parotid_swelling": found(-1.25 + 0.6 * b_cells + 0.3 * dryness),
            "schirmer": measured(5, -0.5 * dryness - 0.1 * older, 0.7, 0, 35, 0),
            "salivary_flow": measured(0.09, -0.55 * dryness, 0.7, 0, 2, 2),
            "focus_score": measured(1.7, 0.35 * b_cells + 0.15 * dryness, 0.55, 0, 12, 1),
            "essdai": measured(4, 0.3 * vasculitis + 0.25 * b_cells + 0.2 * inflammation, 0.65, 0, 60, 0),
            "fatigue": found(0.4 + 0.3 * inflammation),
            "arthritis": found(-1.6 + 0.5 * inflammation),
            "raynaud": found(-1.1 + 0.3 * vasculitis),
            "purpura": found(-2.9 + 1.2 * vasculitis),
            "neuropathy": found(-2.8 + 0.7 * vasculitis + 0.3 * older),
            "lymphadenopathy": found(-2.1 + 0.6 * b_cells),
            "splenomegaly": found(-3.6 + 0.6 * b_cells),
            "lung_involvement": found(-2.5 + 0.4 * inflammation + 0.4 * older),
            "renal_involvement": renal,
            "hemoglobin": np.round(np.clip(around(12.9 + 1.3 * male - 0.35 * inflammation, 1.1), 6, 19), 1),
            "leukocytes": leukocytes,
            "lymphocytes": np.round(leukocytes * measured(0.28, -0.07 * b_cells, 0.25, 0.08, 0.6, 3), 2),
            "platelets": measured(240, 0.05 * inflammation - 0.05 * b_cells, 0.24, 30, 900, 0),
            "creatinine": measured(0.78, 0.2 * male + 0.4 * renal + 0.05 * older, 0.17, 0.3, 8, 2),
            "ldh": measured(195, 0.05 * b_cells, 0.2, 80, 1500, 0),
            "esr": measured(22, 0.4 * inflammation + 0.25 * b_cells, 0.5, 2, 140, 0),
            "crp": measured(2.6, 0.65 * inflammation, 0.7, 0.5, 250, 1),
            "ana": found(1.2 + 0.7 * b_cells + 1.2 * ro),
            "anti_ro": ro,
            "anti_la": found(-3.2 + 3 * ro + 0.6 * b_cells),
            "rheumatoid_factor": found(-0.1 + 0.9 * b_cells + 0.3 * vasculitis),
            "cryoglobulins": found(-3.2 + 1.3 * vasculitis + 0.3 * b_cells),
            "monoclonal_gammopathy": found(-2.8 + 0.6 * b_cells + 0.3 * older),
            "igg": measured(14.5, 0.2 * b_cells, 0.23, 3, 70, 1),
            "igm": measured(1.25, 0.12 * b_cells + 0.1 * vasculitis, 0.45, 0.1, 20, 2),
            "c3": measured(1.1, -0.08 * vasculitis + 0.04 * inflammation, 0.18, 0.3, 2.5, 2),
            "c4": measured(0.2, -0.28 * vasculitis, 0.32, 0.02, 0.9, 2),
            "beta2_microglobulin": measured(2.3, 0.2 * b_cells + 0.3 * renal, 0.23, 0.8, 20, 1),
            "hydroxychloroquine": found(-0.5 + 0.4 * inflammation),
        }
    )


def _log_odds(patient: pd.DataFrame) -> Floats:
    """One rule for all hospitals, with thresholds and an interaction for trees to find."""
    low_c4 = patient["c4"] < 0.13
    return np.asarray(
        -4.85
        + 1.3 * patient["parotid_swelling"]
        + 1.0 * patient["cryoglobulins"]
        + 1.0 * patient["lymphadenopathy"]
        + 0.8 * patient["monoclonal_gammopathy"]
        + 0.7 * patient["purpura"]
        + 0.7 * patient["splenomegaly"]
        + 0.5 * patient["rheumatoid_factor"]
        + 0.4 * patient["sex"]
        + 0.8 * low_c4
        + 0.6 * (low_c4 & patient["parotid_swelling"])
        + 0.6 * (patient["lymphocytes"] < 1)
        + 0.6 * (patient["focus_score"] >= 3)
        + 0.6 * np.log(patient["beta2_microglobulin"] / 2.3)
        + 0.3 * np.log(patient["disease_duration"] / 6)
    )
