import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cohorts import built

from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError

STUDY = {
    "sources": {"seen": {"type": "date"}},
    "variables": {"day": {"type": "number", "formula": "days('1970-01-01', seen)"}},
    "outcome": {"name": "y", "type": "binary"},
}
TIMES = pd.Series(
    pd.Timestamp("1995-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(15e6, size=80), "min")
)
DAYS = TIMES.dt.normalize()


def read(cells, **settings):
    source = pd.DataFrame({"seen": cells, "y": 1}) if not hasattr(cells, "suffix") else cells
    days = built(source, STUDY, SiteSettings(**settings)).values.day
    return list(pd.to_datetime((days * 86400).round(), unit="s"))


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%y", "%d-%m-%Y"),
        *("%d%b%Y", "%d-%b-%y", "%-d %B %Y", "%B %-d, %Y", "%A, %d %B %Y", "%Y-%b-%d", " %d. %m. %Y "),
        *(
            "%Y-%m-%d %H:%M",
            "%Y-%m-%dT%H:%M:%S.000Z",
            "%m/%d/%Y %I:%M:%S %p",
            "%d%b%Y:%H:%M:%S",
            "%Y%m%d%H%M",
        ),
        "%d.%m.%Y, %H:%M",
    ],
)
def test_spellings(form):
    assert read(TIMES.dt.strftime(form)) == list(TIMES if "%M" in form else DAYS)


def test_other_languages_zones_and_gaps():
    cells = [
        "3 février 2020",
        "14. März 2021",
        "1 juillet 2019",
        "2020-06-01 01:30+02:00",
        "2020-06-01 01:30-00:30",
    ]
    expected = ["2020-02-03", "2021-03-14", "2019-07-01", "2020-05-31 23:30", "2020-06-01 02:00"]
    assert read(cells) == list(pd.to_datetime(expected, format="ISO8601"))
    odd = ["", "NA", "0000-00-00", "1900-01-01", "2021-02-30", "soon", "9999-12-31"]
    found = built(pd.DataFrame({"seen": odd + cells, "y": 1}), STUDY, SiteSettings(missing=["1900-01-01"]))
    record = found.columns["seen"]
    assert (record.missing, record.unreadable, record.impossible) == (4, 2, 1)


@pytest.mark.parametrize("suffix", [".xlsx", ".dta", ".sav", ".xpt", ".parquet"])
def test_each_programs_own_dates(tmp_path, suffix):
    frame, path = pd.DataFrame({"seen": TIMES, "y": 1}), tmp_path / f"site{suffix}"
    writers = {".sav": pyreadstat.write_sav, ".xpt": pyreadstat.write_xport, ".dta": pyreadstat.write_dta}
    writers |= {".xlsx": lambda f, p: f.to_excel(p, index=False), ".parquet": pd.DataFrame.to_parquet}
    writers[suffix](frame, path)
    assert read(path) == list(TIMES)


def test_bare_numbers_need_one_possible_origin():
    assert read((DAYS - pd.Timestamp("1899-12-30")).dt.days) == list(DAYS)
    assert read((TIMES - pd.Timestamp("1582-10-14").as_unit("s")).dt.total_seconds()) == list(TIMES)
    stata = (DAYS - pd.Timestamp("1960-01-01")).dt.days
    with pytest.raises(
        InputError, match=r'in `seen`, it holds bare numbers.* dates = "excel" or dates = "stata"'
    ):
        read(stata)
    assert read(stata, dates="stata") == list(DAYS)


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        (
            ["03/04/2020", "05/06/2021"],
            '03/04/2020 may have the day or the month first. Write dates = "dmy" or',
        ),
        (["13/04/2020", "04/13/2020"], "13/04/2020 has the day first, and 04/13/2020 the month"),
        (["21/03/15", "22/11/02", "20/01/28"], "year first or last"),
        ([f"{day}/05/2020" for day in range(13, 29)] + [f"2020-{m:02}-05" for m in range(1, 13)], "swapped"),
    ],
)
def test_what_a_column_cannot_settle_needs_a_setting(cells, says):
    with pytest.raises(InputError, match=says):
        read(cells)
    assert read(cells, dates="dmy")[0].day == int(cells[0][:2])


def test_a_columns_setting_wins():
    assert read(["03/04/2020"], dates="dmy", columns={"seen": {"dates": "mdy"}}) == [
        pd.Timestamp("2020-03-04")
    ]
    assert read(["21/03/15"], dates="ymd") == [pd.Timestamp("2021-03-15")]
