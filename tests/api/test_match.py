import subprocess
import sys

import pandas as pd
import pytest

import wardround
from wardround import InputError
from wardround.client.matching import Term, load_vocabulary, rank

STUDY = """
[outcome]
name = "died"
type = "binary"
[variables]
age = { type = "number", aliases = ["years_old"] }
sex = { type = "binary", levels = ["female", "male"] }
sodium = { type = "number" }
systolic = { type = "number", description = "Systolic blood pressure" }
creatinine = { type = "number" }
"""
TURTLE = """
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix : <urn:example:> .
:mouth skos:prefLabel "xerostomia" ; skos:altLabel "dry mouth", "sicca" .
:eyes skos:prefLabel "xerophthalmia" ; skos:altLabel "sicca" ; skos:exactMatch :augen .
:augen skos:prefLabel "trockene Augen"@de .
"""
OWL = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
  xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#" xmlns:owl="http://www.w3.org/2002/07/owl#">
  <owl:Class rdf:about="urn:x#Xerostomia"><owl:equivalentClass rdf:resource="urn:x#C2"/></owl:Class>
  <owl:Class rdf:about="urn:x#C2"><rdfs:label>dry mouth</rdfs:label></owl:Class>
</rdf:RDF>"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path


@pytest.fixture
def athena(folder):
    (folder / "CONCEPT.csv").write_text(
        "concept_id\tconcept_name\tvocabulary_id\tconcept_code\tinvalid_reason\n"
        '1\t"Open quote\tSNOMED\t1\t\n'
        "2\tXerostomia\tSNOMED\t2\t\n"
        "3\tFerritin\tLOINC\t2276-4\t\n"
        "4\tPurpura\tSNOMED\t4\tD\n"
    )
    (folder / "CONCEPT_SYNONYM.csv").write_text(
        "concept_id\tconcept_synonym_name\n2\tDry mouth\n3\tIron store; Chemistry\n4\tSkin spots\n"
    )
    return folder


def firsts(names, variables, vocabulary):
    ranked = rank(list(map(Term, names)), list(map(Term, variables)), vocabulary)
    return {row[0].source: row[0].variable for row in ranked if row[0].status == "stringent"}


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "wardround", "match", *arguments], capture_output=True, text=True
    )


def test_the_command_writes_five_rows_a_name_and_overwrites_nothing(folder):
    (folder / "site.csv").write_text("Name;Description\nYears Old;\nSBP;\nNA;Sodium\ncreatine;\n=1+1;\n")
    assert command("site.csv", "--to", "study.toml", "--out", "out.csv").returncode == 0
    table = pd.read_csv("out.csv", keep_default_na=False)
    assert list(table) == ["name", "rank", "variable", "score", "status"]
    assert table["rank"].tolist() == [1, 2, 3, 4, 5] * 5
    assert table.loc[table["status"] != "none", ["name", "variable", "status"]].to_numpy().tolist() == [
        ["Years Old", "age", "exact"],
        ["SBP", "systolic", "stringent"],
        ["NA", "sodium", "stringent"],
    ]
    assert table["name"].iloc[-1] == "'=1+1"
    again = command("site.csv", "--to", "study.toml", "--out", "out.csv")
    assert again.returncode == 2 and "already exists" in again.stderr and "Traceback" not in again.stderr


def test_frames_with_synonyms_and_values():
    names = pd.DataFrame({"name": ["tobacco", "v2"], "values": [None, "mild|severe"]})
    reference = pd.DataFrame(
        {
            "name": ["smoking", "grade"],
            "synonyms": ["smoker | tobacco", None],
            "values": ["no|yes", "mild|severe"],
        }
    )
    best = wardround.match(names, reference).query("rank == 1")
    assert best[["variable", "status"]].to_numpy().tolist() == [["smoking", "exact"], ["grade", "none"]]


def test_a_table_of_patients_is_no_dictionary():
    with pytest.raises(InputError, match="column `name`"):
        wardround.match(pd.DataFrame({"age": [61], "sex": ["f"]}), "study.toml")


def test_athena_gives_synonyms_and_codes_but_no_keywords_or_retired_concepts(athena):
    names, variables = (
        ["dry_mouth", "2276-4", "iron store", "skin spots"],
        ["xerostomia", "ferritin", "purpura"],
    )
    assert firsts(names, variables, None) == {}
    assert firsts(names, variables, load_vocabulary(athena, None)) == {
        "dry_mouth": "xerostomia",
        "2276-4": "ferritin",
    }


def test_athena_is_indexed_once_and_again_when_it_changes(athena):
    index = load_vocabulary(athena, None).index
    built = index.stat().st_mtime_ns
    assert load_vocabulary(athena, None).index == index and index.stat().st_mtime_ns == built
    with (athena / "CONCEPT_SYNONYM.csv").open("a") as file:
        file.write("2\tAptyalism\n")
    assert "Aptyalism" in load_vocabulary(athena, None).synonyms(["xerostomia"])["xerostomia"]


def test_a_real_athena_download(data):
    found = firsts(
        ["Hgb Bld-mCnc"], ["Hemoglobin [Mass/volume] in Blood"], load_vocabulary(data / "athena", None)
    )
    assert found == {"Hgb Bld-mCnc": "Hemoglobin [Mass/volume] in Blood"}


def test_an_ontology_joins_labels_but_not_through_an_ambiguous_one(folder):
    (folder / "terms.ttl").write_text(TURTLE)
    vocabulary, variables = load_vocabulary(None, folder / "terms.ttl"), ["xerostomia", "xerophthalmia"]
    assert firsts(["dry mouth", "Trockene Augen"], variables, vocabulary) == {
        "dry mouth": "xerostomia",
        "Trockene Augen": "xerophthalmia",
    }
    assert firsts(["sicca"], ["xerostomia"], vocabulary) == {}
    assert firsts(["dry mouth"], ["xerophthalmia"], vocabulary) == {}


def test_owl_classes_that_are_equivalent(folder):
    (folder / "terms.owl").write_text(OWL)
    vocabulary = load_vocabulary(None, folder / "terms.owl")
    assert firsts(["dry mouth"], ["xerostomia"], vocabulary) == {"dry mouth": "xerostomia"}


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("other.csv", "", "no CONCEPT.csv"),
        ("CONCEPT.csv", "concept_id,concept_name\n", "separated by tabs"),
        ("terms.ttl", "not turtle", "Turtle"),
        ("terms.ttl", "", "no class or concept"),
        ("terms.jsonld", "{}", "not in a known format"),
    ],
)
def test_a_bad_vocabulary_is_refused_with_the_cure(folder, file, text, message):
    (folder / file).write_text(text)
    with pytest.raises(InputError, match=message):
        load_vocabulary(folder, None) if file.endswith("csv") else load_vocabulary(None, folder / file)
    assert not list(folder.glob("cache/wardround/*"))


def test_nhanes_renames_are_suggested_from_their_labels(data):
    labels = data / "nhanes" / "labels"
    table = wardround.match(labels / "nhanes_2001_2002.csv", labels / "nhanes_2017_2018.csv")
    found = table[table["status"].isin(["stringent", "flexible"])].set_index("name")["variable"]
    assert found[["LBDHDL", "LBDHDLSI", "LBDSCR"]].tolist() == ["LBDHDD", "LBDHDDSI", "LBXSCR"]
