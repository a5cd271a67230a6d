import random
import subprocess
import sys

import pytest

from wardround import InputError
from wardround.client.matching import Term, rank, same_name

LOOK_ALIKES = """
systolic_bp/diastolic_bp SBP/DBP sysBP/diaBP C3/C4 complement_c3/complement_c4 IgG/IgM IgG/IgG4 IgA/IgE
serum_igg/serum_igm Ro52/Ro60 anti_Ro52/anti_Ro60 anti_ssa/anti_ssb anti_ro/anti_la creatine/creatinine
serum_creatine/serum_creatinine creatine_kinase/creatinine HBsAg/HBsAb HBsAg/HBeAg anti_hbs/anti_hbc
hypertension/hypotension hyperthyroidism/hypothyroidism history_of_hyperkalemia/history_of_hypokalemia
left_hippocampus_volume/right_hippocampus_volume schirmer_l/schirmer_r LeftPutamen/RightPutamen
visit_1/visit_2 weight_visit1/weight_visit2 weight_v1/weight_v11 q1_1/q11 dose1_visit2/dose2_visit1
stage_ii/stage_iii factor_viii/factor_vii hepatitis_a/hepatitis_b vitamin_d/vitamin_e vitamin_b6/vitamin_b12
hdl/ldl hdl_cholesterol/ldl_cholesterol hdl_cholesterol/cholesterol ALT/AST T3/T4 free_t4/total_t4 PT/PTT
MCH/MCHC pO2/pCO2 PaO2/SaO2 FEV1/FVC CD4/CD8 CD4+/CD4- day_-1/day_1 neutrophils%/neutrophils# IL6/IL8
hemoglobin/hemoglobin_a1c albumin/prealbumin febrile/afebrile invasive_bp/noninvasive_bp smoker/non_smoker
lactose/lactase nitrite/nitrate dysphagia/dysphasia abduction/adduction macrocytes/microcytes ileum/ilium
prednisone/prednisolone hydroxyzine/hydralazine cystine/cysteine myelocytes/metamyelocytes ureter/urethra
urine_creatinine/creatinine urine_sodium/serum_sodium csf_glucose/glucose direct_bilirubin/indirect_bilirubin
mother_age/age mother_diabetes/father_diabetes age_years/age_months height/weight min_glucose/max_glucose
pre_op_hb/post_op_hb preoperative_pain/postoperative_pain admission_date/discharge_date biopsy_date/biopsy
neutrophil_lymphocyte_ratio/lymphocyte_neutrophil_ratio clinical_stage/pathologic_stage p_anca/c_anca
lymphocytes/leukocytes lymphopenia/lymphoma thrombocytopenia/thrombocytosis her2_positive/her2_negative
tachycardia/bradycardia fluid_in/fluid_out troponin_i/troponin_t apoa/apob hiv/hcv osteopenia/osteoporosis
""".split()  # noqa: SIM905

SAME_THINGS = {
    "SBP": "systolic_blood_pressure",
    "bp_diastolic": "Diastolic BP",
    "Haemoglobin": "hemoglobin",
    "PLT": "platelets",
    "Gender": "sex",
    "DOB": "Date of birth",
    "cholestreol": "cholesterol",
    "trigliceride_level": "triglicerides",
    "hipocampus_left": "LeftHippocampus",
    "factor VIII": "factor_8",
    "β2-microglobulin": "beta2_microglobulin",
    "IGG": "Immunoglobulin G",
}


def best(source, *references):
    terms = [Term(term) if isinstance(term, str) else term for term in (source, *references)]
    first = rank(terms[:1], terms[1:])[0][0]
    return first.variable, first.status


@pytest.mark.parametrize("other", ["heart_rate", " Heart Rate ", "HEART-RATE", "heart.rate", "HeartRate"])
def test_case_padding_and_separators_do_not_count(other):
    assert same_name("heart_rate", other)
    assert best(other, "heart_rhythm", "heart_rate") == ("heart_rate", "exact")


@pytest.mark.parametrize("pair", LOOK_ALIKES)
def test_a_look_alike_gets_no_status_and_loses_to_the_real_thing(pair):
    for a, b in (pair.split("/"), pair.split("/")[::-1]):
        assert not same_name(a, b)
        assert best(a, b) == (b, "none")
        assert best(Term("x", a), Term("y", b)) == ("y", "none")
        assert best(Term("x", a), b, a)[0] == a


def test_other_spellings_are_stringent():
    ranked = rank(list(map(Term, SAME_THINGS)), list(map(Term, SAME_THINGS.values())))
    assert {row[0].source: (row[0].variable, row[0].status) for row in ranked} == {
        name: (variable, "stringent") for name, variable in SAME_THINGS.items()
    }


@pytest.mark.parametrize(
    ("name", "variable"),
    [("Kreatinin", "creatinine"), ("hemoglobin_gdl", "hemoglobin"), ("FOCUSSCR", "focus_score")],
)
def test_looser_spellings_are_flexible(name, variable):
    assert best(name, "creatinine", "hemoglobin", "focus_score", "age") == (variable, "flexible")


def test_a_description_matches_an_opaque_code():
    references = [Term("hdl", "HDL cholesterol"), Term("ldl", "LDL cholesterol"), Term("chol", "Cholesterol")]
    assert best(Term("V17", "HDL-Cholesterol (mg/dL)"), *references) == ("hdl", "stringent")


def test_a_shared_unit_is_no_shared_meaning():
    assert best(Term("urea", "mg/dL"), Term("glucose", "mg/dL"))[1] == "none"


def test_levels_decide_where_names_do_not():
    references = [Term("a", values=["never", "former", "current"]), Term("b", values=["mild", "severe"])]
    assert best(Term("v1", values=["Severe", "Mild"]), *references) == ("b", "none")
    assert best(Term("v1", values=["Current smoker", "Never smoked"]), *references) == ("a", "none")


def test_an_alias_is_exact_unless_two_variables_declare_it():
    assert best("PT", Term("clotting", synonyms=["pt"]), "ptt") == ("clotting", "exact")
    assert best("PT", Term("clotting", synonyms=["pt"]), Term("physio", synonyms=["pt"]))[1] == "flexible"


@pytest.mark.parametrize(
    ("source", "reference"),
    [
        (Term("age", values=["young", "old"]), Term("age", type="number")),
        (Term("bp", "Systolic pressure"), Term("bp", "Diastolic pressure")),
        (Term("lymphocytes", unit="%"), Term("lymphocytes", unit="10^9/L")),
        (Term("death", type="date"), Term("death", type="binary")),
    ],
)
def test_the_same_name_is_not_applied_where_the_dictionaries_disagree(source, reference):
    assert best(source, reference)[1] == "none"


def test_a_convertible_unit_in_the_header_is_still_exact():
    assert best("Glucose (mmol/L)", Term("glucose", unit="mg/dL")) == ("glucose", "exact")


def test_the_stronger_claim_takes_the_variable():
    ranked = rank([Term("Hb"), Term("Hemoglobin")], [Term("hemoglobin"), Term("age")])
    assert [(row[0].variable, row[0].status) for row in ranked] == [
        ("hemoglobin", "none"),
        ("hemoglobin", "exact"),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_names_give_a_sorted_one_to_one_ranking(seed):
    draw = random.Random(seed)
    bits = ["age", "Hb", "left", "1", "02", "_", " ", "%", "é", "血压", "the", "(", ")", "-", "", "SBP", "²"]

    def text():
        return "".join(draw.choices(bits, k=draw.randint(0, 4)))

    def terms():
        names = dict.fromkeys(text() for _ in range(draw.randint(1, 12)))
        return [Term(name, text(), [text()], [text()] * draw.randint(0, 1)) for name in names]

    sources, references = terms(), terms()
    ranked = rank(sources, references)
    assert [row[0].source for row in ranked] == [term.name for term in sources]
    for row in ranked:
        scores = [match.score for match in row]
        assert len({match.variable for match in row}) == len(row) == min(5, len(references))
        assert scores == sorted(scores, reverse=True) and 0 <= scores[-1] <= scores[0] <= 1
        assert all(match.status == "none" for match in row[1:])
    given = [row[0].variable for row in ranked if row[0].status != "none"]
    assert len(given) == len(set(given))


def test_no_terms_and_too_many():
    assert rank([], [Term("a")]) == []
    assert rank([Term("a")], []) == [[]]
    with pytest.raises(InputError, match="limit"):
        rank([Term("a")] * 10_000, [Term("b")] * 10_000)


def test_the_name_rule_imports_nothing_heavy():
    code = "import sys, wardround.client.matching; print({'scipy', 'sklearn', 'rdflib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("label", "wanted", "status"),
    [
        ("Alkaline phosphotase", "Alkaline phosphatase", "flexible"),
        ("Lactate dehydragenase", "Lactate dehydrogenase", "flexible"),
        ("Creatinine, refrigerated serum", "Creatinine", "flexible"),
        ("Ferritin", "Ferritin, frozen serum sample", "flexible"),
        ("Creatinine, refrigerated urine", "Creatinine", "none"),
        ("Creatine, refrigerated serum", "Creatinine", "none"),
        ("Alpha macroglobulin", "Alpha microglobulin", "none"),
        ("Sodium thiosulfite", "Sodium thiosulfate", "none"),
    ],
)
def test_a_misspelt_vowel_or_a_remark_on_the_specimen_hides_no_match(label, wanted, status):
    assert best(Term("V1X", label), Term("QRS", wanted))[1] == status
