"""Writing the simulated patients as each hospital would export them, with its steward's settings."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from wardround.client.matching import same_name
from wardround.client.reading.units import split_unit
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing, refuse_used_folder, write_text
from wardround.common.study.study import Study
from wardround.simulations.demo.formats import Export, write_export
from wardround.simulations.demo.hospitals import HOSPITALS, Hospital
from wardround.simulations.demo.patients import simulate

SLIPS = 3  # How many cells of a column hold a hospital's slip.


def write_demo(folder: Path, seed: int = 0) -> None:
    """Write `study.toml`, and in `sites/` each hospital's table with the settings that it needs."""
    if seed < 0:
        raise InputError(f"The seed is {seed}. Choose 0 or more.")
    study_path, sites = Path(folder, "study.toml"), Path(folder, "sites")
    refuse_existing(study_path)
    refuse_used_folder(sites)
    text = _resource("study.toml").replace("\nseed = 0\n", f"\nseed = {seed}\n")
    study, names = Study.load(tomllib.loads(text)), tomllib.loads(_resource("headers.toml"))
    for hospital, truth in zip(HOSPITALS, simulate(seed).values(), strict=True):
        headers = _headers(hospital, study, names)
        write_export(sites, hospital, _export(truth, hospital, study, headers, np.random.default_rng(seed)))
        if settings := _settings(hospital, study, headers):
            note = f"# What the steward of the simulated hospital {hospital.name} has confirmed.\n\n"
            write_text(sites / f"{hospital.name}.toml", note + tomlkit.dumps({"format": 1} | settings))
    write_text(study_path, text)  # Last, so that a study never stands beside half of its sites.


def _resource(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _headers(hospital: Hospital, study: Study, names: Mapping[str, Any]) -> dict[str, str]:
    """The hospital's header for each of the study's columns that it has."""
    headers = {}
    for name, spellings in names["headers"].items():
        header = spellings[names["styles"].index(hospital.headers)] if hospital.headers else name
        unit = _unit(hospital, study, name) if _shows_units(hospital) else ""
        if name not in hospital.untested:
            headers[name] = header if unit in ("", "years") else f"{header} ({unit})"
    return headers


def _export(
    truth: pd.DataFrame,
    hospital: Hospital,
    study: Study,
    headers: Mapping[str, str],
    random: np.random.Generator,
) -> Export:
    columns = {}
    descriptions = {}
    labels = {}
    for name, header in headers.items():
        values, column = truth[name], study.columns.get(name)
        unit = _unit(hospital, study, name)
        if column and column.labels:
            codes = _codes(hospital, study, name)
            values = values.map(codes)
            labels[header] = {code: level for level, code in codes.items()}
        elif name in hospital.units:
            factor = hospital.units[name][1]
            values = (values * factor).round(2 if factor < 1 else 1)
        if name in hospital.slips:
            slip = hospital.slips[name]
            values = values.astype(object if isinstance(slip, str) else float)
            values[random.choice(values.dropna().index, SLIPS, replace=False)] = slip
        if hospital.missing_code is not None:
            values = values.astype(object).fillna(hospital.missing_code)
        columns[header] = values
        descriptions[header] = f"{column.description} ({unit})".removesuffix(" ()") if column else "Patient"
    table = pd.DataFrame(columns)
    return Export(pd.concat([table, table[: hospital.repeats]], ignore_index=True), descriptions, labels)


def _shows_units(hospital: Hospital) -> bool:
    """People write units into headers, and databases do not."""
    return hospital.headers in ("german", "greek", "french")


def _unit(hospital: Hospital, study: Study, name: str) -> str:
    if name in hospital.units:
        return hospital.units[name][0]
    return study.variables[name].unit if name in study.variables else ""


def _codes(hospital: Hospital, study: Study, name: str) -> dict[str, object]:
    codes = {"sex": hospital.sexes, "smoking": hospital.smoking}.get(name, hospital.no_yes)
    return dict(zip(study.columns[name].labels, codes, strict=True))


def _settings(hospital: Hospital, study: Study, headers: Mapping[str, str]) -> dict[str, Any]:
    """Only what the files leave open: other names, units that nothing states, and codes without labels."""
    columns: dict[str, dict[str, object]] = {}
    for name, header in headers.items():
        own, column = columns.setdefault(name, {}), study.columns.get(name)
        spellings = [name, *(column.aliases if column else [])]
        exact = any(same_name(split_unit(header)[0], known) for known in spellings)
        if not exact and name not in hospital.unconfirmed:
            own["source"] = header
        if name in hospital.units and not _shows_units(hospital) and not hospital.labelled:
            own["unit"] = hospital.units[name][0]
        if name in hospital.confirmed_levels:
            own["levels"] = {str(code): level for level, code in _codes(hospital, study, name).items()}
    missing = [] if hospital.missing_code is None else [hospital.missing_code]
    settings = {"missing": missing, "columns": {name: own for name, own in columns.items() if own}}
    return {key: value for key, value in settings.items() if value}
