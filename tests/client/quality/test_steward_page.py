"""The steward's page gives the verdict, every wrong cell, and cures that work."""

import base64
import datetime
import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from exports import patients

import wardround
from wardround import InputError

STUDY = {
    "name": "Death <in> hospital",
    "outcome": {"name": "died", "type": "binary"},
    "variables": {
        "age": {"type": "number", "range": [18, 110]},
        "unit": {"type": "category", "levels": ["MICU", "SICU"]},
    },
}
SOUND = patients(unit=["MICU", "SICU"], patient_id=range(120))


def page_of(tmp_path, frame, study=STUDY):
    frame.to_csv(tmp_path / "a.csv", index=False)
    report = wardround.check(tmp_path / "a.csv", study, html=tmp_path / "page.html")
    return report, (tmp_path / "page.html").read_text(encoding="utf-8")


def verdict(page):
    return re.search(r'<body>\s*<header class="verdict ?(\w*)">\s*<h1>(.*?)</h1>', page).groups()


def test_a_clean_table_opens_with_its_verdict(tmp_path):
    _, page = page_of(tmp_path, SOUND)
    assert verdict(page) == ("", "The table can take part in the study.")
    assert "Death &lt;in&gt; hospital" in page
    assert datetime.date.today().isoformat() in page
    assert "the study has no unit to check against" in page


@pytest.mark.parametrize(
    ("frame", "study", "cause"),
    [
        (SOUND.drop(columns="died"), STUDY, "no outcome column"),
        (SOUND.assign(died=""), STUDY, "`died` has no value"),
        (SOUND[["died", "patient_id"]], STUDY, "none of the study's inputs"),
        (SOUND, STUDY | {"sites": {"floor": 2}}, "floor of 2"),
    ],
)
def test_a_table_that_cannot_take_part_is_told_so(tmp_path, frame, study, cause):
    report, page = page_of(tmp_path, frame, study)
    assert cause in report.faults[0]
    assert verdict(page) == ("refused", "The table cannot take part in the study.")


def test_a_page_is_replaced_also_by_a_refusal_but_no_other_file_is(tmp_path):
    page_of(tmp_path, SOUND)
    with pytest.raises(InputError, match="no rows"):
        page_of(tmp_path, SOUND[:0])
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert verdict(page)[0] == "refused"
    assert "no rows" in page
    (tmp_path / "page.html").write_text("<title>Check of mine</title>")
    with pytest.raises(InputError, match="already exists"):
        page_of(tmp_path, SOUND)


def test_every_wrong_cell_is_listed_by_the_row_that_excel_shows(tmp_path):
    frame = patients(3000, unit=["MICU", "SICU"], visit=range(3000)).astype(object)
    wrong = np.arange(372) * 8
    frame.loc[wrong, "unit"] = "=Burns ICU"
    lines = frame.to_csv(index=False).splitlines()
    (tmp_path / "a.csv").write_text("\n".join(["Export", "", *lines[:11], "", *lines[11:]]))
    report = wardround.check(
        tmp_path / "a.csv", STUDY, html=tmp_path / "page.html", cells=tmp_path / "cells.csv"
    )
    rows = (wrong + 4 + (wrong >= 10)).tolist()
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    offered = base64.b64decode(re.search(r'base64,([^"]*)"', page)[1])
    for file in (tmp_path / "cells.csv", io.BytesIO(offered)):
        cells = pd.read_csv(file).query("column == 'unit'")
        assert (cells["row"].tolist(), set(cells["value"])) == (rows, {"'=Burns ICU"})
    assert all(f'href="#row-{row}"' in page and f'id="row-{row}"' in page for row in rows)
    assert report.losses == ["372 cells will count as missing, in unit."]


def test_the_lines_to_paste_cure_their_findings(tmp_path):
    frame = SOUND.assign(
        unit=np.resize(["MICU", "SICU", 'Burns "B"'], 120), age=np.r_[[999] * 6, SOUND["age"][6:]]
    )
    report, _ = page_of(tmp_path, frame)
    lost = [found for found in report.problems if found.weight == "lost"]
    assert [found.allowed for found in lost] == ["18 to 110", "MICU, SICU"]
    (tmp_path / "a.toml").write_text("\n".join(found.toml for found in lost).replace('"?"', '"SICU"'))
    assert page_of(tmp_path, frame)[0].losses == []


def test_the_id_and_the_studys_columns_come_first_and_a_withheld_one_is_named_so(tmp_path):
    (tmp_path / "a.toml").write_text('[columns.age]\nsource = ""')
    wide = pd.concat([pd.DataFrame(np.eye(120, 250)).add_prefix("x"), SOUND], axis=1)
    report, page = page_of(tmp_path, wide)
    assert report.mapping[0]["status"] == "withheld"
    assert re.findall(r">(\w+)</th>", page.partition('class="corner"')[2])[:4] == [
        "Row",
        "patient_id",
        "unit",
        "died",
    ]
    assert "shows the first 200 of 254 columns" in page


def test_nothing_is_cut_off_on_a_phone_or_on_paper(tmp_path):
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    long = "a_very_long_name_" * 5
    page_of(tmp_path, SOUND.assign(unit=np.resize(["MICU", "SICU", long], 120), **{long: long}))
    quiet = ["--disable-gpu", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        page.goto((tmp_path / "page.html").as_uri())
        for media, width in (("screen", 360), ("print", 700)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".rows a").first.evaluate("link => link.checkVisibility()")
