import sqlite3
import tomllib
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import postgres
import pytest
import sqlalchemy
from cohorts import STUDY, as_sqlite, built, from_database, hospital, one_file, write_toml

import wardround
from wardround.client.reading import database, open_table
from wardround.common.errors import InputError

OMOP = Path(__file__).parents[3] / "examples/omop"
PATIENTS, LABS = hospital(200, 1)
LOGIN = {"password_variable": "TEST_PASSWORD"}


@pytest.fixture(scope="module")
def postgresql():
    with postgres.server() as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def url(request, tmp_path, monkeypatch):
    """Of a database that holds `PATIENTS` and `LABS`."""
    monkeypatch.setenv("TEST_PASSWORD", postgres.PASSWORD)
    if request.param == "sqlite":
        sqlite3.connect(tmp_path / "site.db").execute("PRAGMA journal_mode = WAL").connection.close()
    url = (
        f"sqlite:///{tmp_path}/site.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgresql")
    )
    store(url, patients=PATIENTS, labs=LABS)
    return url


def engine(url):
    own = sqlalchemy.make_url(url)
    own = own if "sqlite" in url else own.set(drivername="postgresql+psycopg", password=postgres.PASSWORD)
    return sqlalchemy.create_engine(own, poolclass=sqlalchemy.NullPool)


def store(url, **tables):
    for name, frame in tables.items():
        frame.to_sql(name, engine(url), index=False, if_exists="replace")


def test_a_database_gives_the_model_of_one_file(url, tmp_path):
    site = from_database(tmp_path / "north.toml", url, **LOGIN)
    models = [wardround.run(STUDY, {"north": source}).model for source in (site, one_file(PATIENTS, LABS))]
    assert models[0].to_json() == models[1].to_json()


def test_all_queries_see_one_snapshot(url, tmp_path, monkeypatch):
    fetch = database._fetch

    def then_change(*arguments):
        table = fetch(*arguments)
        with engine(url).begin() as connection:
            connection.exec_driver_sql("INSERT INTO labs (patient, test, result) VALUES (1, 'sodium', 1)")
        return table

    monkeypatch.setattr(database, "_fetch", then_change)
    assert built(from_database(tmp_path / "north.toml", url, **LOGIN)).values.equals(
        built(one_file(PATIENTS, LABS)).values
    )
    assert len(pd.read_sql("labs", engine(url))) == len(LABS) + 2


@pytest.mark.parametrize(
    "query", ["DELETE FROM labs RETURNING *", "SELEC 1", "SELECT 1; COMMIT; DELETE FROM labs"]
)
def test_a_query_cannot_write(url, tmp_path, query):
    with pytest.raises(InputError, match=r"\[tables.labs\]: .* Nothing was read"):
        built(from_database(tmp_path / "north.toml", url, query, **LOGIN))
    assert len(pd.read_sql("labs", engine(url))) == len(LABS)


def test_values_of_every_type(url, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BATCH", 1)
    query = """SELECT 9007199254740993 AS id, CAST(1.234 AS NUMERIC) AS x, '5% :a' AS t, 1 = 1 AS b
        UNION ALL SELECT NULL, NULL, NULL, NULL UNION ALL SELECT 2, 7, 'b', 1 = 0;"""
    table = open_table(
        write_toml(tmp_path / "north.toml", {"database": {"url": url, "query": query} | LOGIN})
    ).table
    np.testing.assert_array_equal(table.numbers("x").values, [1.234, np.nan, 7])
    assert table.cells["id"].texts[0] == "9007199254740993" and table.cells["t"].texts[0] == "5% :a"
    assert table.cells["b"].among(["1", "true"]).tolist() == [True, False, False]


def refusal(site):
    with pytest.raises(InputError) as error:
        built(site)
    return "".join(traceback.format_exception(error.value))


@pytest.mark.postgres
def test_a_wrong_password_and_a_lost_connection(postgresql, tmp_path, monkeypatch):
    store(postgresql, patients=PATIENTS, labs=LABS)
    (tmp_path / "password.txt").write_text("hunter2\n")
    told = refusal(from_database(tmp_path / "north.toml", postgresql, password_file="password.txt"))
    assert "refuses the user or the password" in told and "hunter2" not in told

    (tmp_path / "password.txt").write_text(postgres.PASSWORD + "\n")
    monkeypatch.setattr(database, "BATCH", 50)
    halfway = "SELECT *, CASE WHEN row_number() OVER () = 500 THEN pg_terminate_backend(pg_backend_pid()) END FROM labs"
    told = refusal(from_database(tmp_path / "north.toml", postgresql, halfway, password_file="password.txt"))
    assert "The connection was lost" in told and "Nothing was read" in told and postgres.PASSWORD not in told


@pytest.mark.parametrize(
    ("address", "login", "says"),
    [
        ("postgresql://steward@127.0.0.1:{port}/x", LOGIN, "cannot be reached"),
        ("postgresql://steward:hunter2@127.0.0.1:{port}/x", {}, "it has a password"),
        ("postgresql://steward@127.0.0.1:{port}/x?password=hunter2", {}, "it has a password"),
        ("postgresql://steward@127.0.0.1:{port}/x", {"password_variable": "hunter2"}, "is not set"),
        ("mysql+pymysql://steward@127.0.0.1:{port}/x", LOGIN, "driver `pymysql` is not installed"),
        ("sqlite:///absent.db", {}, "there is no database at"),
        ("sqlite:///north.toml", {}, "not a database"),
        ("hunter2", {}, "`url` is not understood"),
    ],
)
def test_a_database_that_cannot_be_opened(tmp_path, monkeypatch, address, login, says):
    monkeypatch.setenv("TEST_PASSWORD", "hunter2")
    told = refusal(from_database(tmp_path / "north.toml", address.format(port=postgres.free_port()), **login))
    assert says in told and "hunter2" not in told
    assert [path.name for path in tmp_path.iterdir()] == ["north.toml"]


def test_a_sqlite_file_is_left_as_it_was(tmp_path):
    site = as_sqlite(tmp_path, "a b#c", PATIENTS, LABS)
    before = (tmp_path / "a b#c.db").read_bytes()
    assert len(built(site).values) and (tmp_path / "a b#c.db").read_bytes() == before


def test_the_omop_example(url, tmp_path, monkeypatch):
    """On simulated patients."""
    rng, person = np.random.default_rng(0), np.arange(1, 401)
    admitted = pd.Series(
        pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(5e5, size=400), "min"), person
    )

    def at(days):
        return (admitted + pd.to_timedelta(days, "D")).to_numpy()

    def rows(**columns):
        return pd.DataFrame({"person_id": person} | columns)

    def measured(concept, days, value, unit):
        return rows(
            measurement_concept_id=concept,
            measurement_datetime=at(days),
            value_as_number=value,
            unit_source_value=unit,
        )

    age, lactate, lives = rng.integers(10, 90, 400) + 0.5, rng.gamma(3, 0.7, 400), rng.integers(2, 90, 400)
    visits = [
        rows(visit_concept_id=kind, visit_start_datetime=at(day))
        for kind, day in ((9201, 50), (9201, 0), (9202, -9))
    ]
    measurements = [
        *(measured(3047181, 0.1, lactate / 2, "mmol/L"), measured(3014111, 0.9, lactate * 9.008, "mg/dL")),
        *(measured(3047181, 2, 20, "mmol/L"), measured(3016723, 0.5, 88.4 * lactate / 2, "umol/L")),
        *(
            measured(3025315, -90, 50, "kg"),
            measured(3025315, -3, 3 * age, "kg"),
            measured(3036277, -400, 200, "cm"),
        ),
    ]
    store(
        url,
        person=rows(birth_datetime=at(-365.25 * age), gender_concept_id=np.where(person % 2, 8507, 8532)),
        visit_occurrence=pd.concat(visits).query("person_id > 10"),
        measurement=pd.concat(measurements).assign(measurement_id=lambda t: range(len(t))),
        condition_occurrence=rows(condition_concept_id=201826, condition_start_date=at(person % 3 * 10 - 5))[
            :300
        ],
        death=rows(death_date=at(lives))[::2],
    )
    settings = tomllib.loads((OMOP / "site.toml").read_text())
    settings["database"] |= {"url": url} | LOGIN
    site = write_toml(tmp_path / "hospital.toml", settings)
    bmi = np.where((0.75 * age < 10) | (0.75 * age > 80), np.nan, 0.75 * age)
    diabetes, died = (person % 3 == 0) & (person <= 300), (person % 2 == 1) & (lives <= 30)
    expected = np.column_stack([age, person % 2, bmi, lactate, lactate / 2, diabetes, died])[
        (person > 10) & (age > 18)
    ]
    found = built(site, OMOP / "study.toml").values.sort_values("lactate")
    np.testing.assert_allclose(found, expected[expected[:, 3].argsort()], rtol=0.002)
    result = wardround.run(OMOP / "study.toml", {"hospital": site}, overrides={"model.kind": "linear"})
    assert result.results["flow"]["analysed"]["patients"] == len(expected)
