"""Who counts as one patient at a site."""

import pandas as pd
import pytest
from simulated import study, table

import wardround
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import Table
from wardround.client.settings import SiteSettings
from wardround.common.study.study import Study

VISITS = pd.concat([table(20, 0).assign(key=range(20), admission=0)] * 3).assign(admission=range(60))


def patients(frame, settings, **more):
    found = harmonize(Table.from_frame(frame), Study.load(study(**more)), SiteSettings(**settings))
    return None if found.patients is None else len(set(found.patients))


@pytest.mark.parametrize("studys", [None, "admission", "absent"])
def test_a_sites_own_id_holds_whatever_the_study_says(studys):
    assert patients(VISITS, {"id": "key"}, id=studys) == 20


def test_a_plain_patient_column_counts_though_nobody_names_it():
    named = VISITS.rename(columns={"key": "patient_id"})
    assert patients(named, {}) == 20
    assert patients(named, {"id": ""}) is None


def test_no_study_can_take_a_sites_id_as_an_input():
    content = Study.load(study(variables={"age": {"type": "number"}, "key": {"type": "number"}}))
    assert harmonize(Table.from_frame(VISITS), content, SiteSettings(id="key")).values.key.isna().all()


def test_an_id_that_the_table_lacks_is_refused():
    with pytest.raises(wardround.InputError, match=r"TOML, id = keys.*`key`"):
        patients(VISITS, {"id": "keys"})
