import ast
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wardround.common.formulas
from wardround.common.errors import InputError
from wardround.common.formulas.parsing import Parser
from wardround.common.study.study import Study
from wardround.common.study.variables import Variable

NUMBER, FLAG, DATE = ({"type": kind} for kind in ("number", "binary", "date"))
SOURCES = {
    **dict.fromkeys(["a", "b", "heart rate", "GA.at.birth", "größe"], NUMBER),
    **dict.fromkeys(["p", "q"], FLAG),
    **dict.fromkeys(["born", "seen"], DATE),
    "stage": {"type": "category", "levels": ["I", "II", "III"], "ordered": True},
    "ward": {"type": "category", "levels": ["icu", "floor", "1"]},
    "nyha": {"type": "category", "levels": [1, 2, 3, 4]},
    "sex": {"type": "binary", "levels": [1, 2]},
    "treated": {"type": "binary", "levels": ["Yes", "No"]},
}
COLUMNS = {name: Variable(**keys) for name, keys in SOURCES.items()}
NAN = np.nan


def compute(text, declared=NUMBER, **columns):
    term = Parser(text, COLUMNS, {}).parse(Variable(**declared))
    return term.compute({name: np.array(values, float) for name, values in columns.items()})


def load(formula, declared=NUMBER, **more):
    variables = {"x": declared | {"formula": formula}}
    return Study.load(
        {"id": "pid", "sources": SOURCES, "variables": variables, "outcome": FLAG | {"name": "y"}} | more
    )


def seconds(*dates):
    return pd.to_datetime(list(dates), format="ISO8601").as_unit("s").astype("int64")


def drawn(rng, frame, depth, condition):
    """A random formula, and its value by pandas' own three-valued logic."""
    if not depth:
        name = rng.choice("pq" if condition else "ab")
        return name, frame[name]

    def part(condition):
        text, values = drawn(rng, frame, rng.randrange(depth), condition)
        return f"({text})", values

    (s, x), (t, y), (u, c), (v, d) = part(False), part(False), part(True), part(True)
    choices = [
        (f"{u} and {v}", c & d),
        (f"{u} or {v}", c | d),
        (f"not {u}", ~c),
        (f"{s} < {t}", x < y),
        (f"0 <= {s} < 2", (x >= 0) & (x < 2)),
        (f"{s} != {t}", x != y),
        (f"{s} not in [1, -2]", (x != 1) & (x != -2)),
        (f"known({s})", x.notna().astype("boolean")),
    ]
    if not condition:
        choices = [
            (f"{s} + {t}", x + y),
            (f"{s} - {t} * 2", x - y * 2),
            (f"{s} / {t}", x / y.mask(y.fillna(1) == 0)),
            (f"-{s} ** 2", -(x**2)),
            (f"log({s})", np.log(x.mask(x.fillna(1) <= 0))),
            (f"min({s}, {t}, 1)", np.minimum(np.minimum(x, y), 1)),
            (f"{s} if {u} else {t}", x.where(c.fillna(False), y).mask(c.isna())),
            (f"{s} + 3 * {u}", x + 3 * c.astype("Float64")),
            (f"band({s}, 0, 2)", (x >= 0).astype("Float64") + (x >= 2).astype("Float64")),
        ]
    return rng.choice(choices)


@pytest.mark.filterwarnings("ignore:.*in log")
def test_random_formulas_give_what_pandas_gives():
    grid = pd.MultiIndex.from_product(
        [[-2, 0, 1, 2.5, None]] * 2 + [[False, True, None]] * 2, names=list("abpq")
    )
    frame = grid.to_frame(index=False).astype(
        {"a": "Float64", "b": "Float64", "p": "boolean", "q": "boolean"}
    )
    columns = {name: values.to_numpy(float, na_value=NAN) for name, values in frame.items()}
    rng = random.Random(0)
    for _ in range(60):
        text, expected = drawn(rng, frame, 3, rng.random() < 0.5)
        np.testing.assert_allclose(
            compute(text, **columns), expected.to_numpy(float, na_value=NAN), err_msg=text
        )


@pytest.mark.parametrize(
    ("text", "declared", "columns", "expected"),
    [
        ("stage >= 'II'", FLAG, {"stage": [0, 1, 2, NAN]}, [0, 1, 1, NAN]),
        ("ward in ('floor', 1)", FLAG, {"ward": [0, 1, 2, NAN]}, [0, 1, 1, NAN]),
        ("nyha * 10", NUMBER, {"nyha": [0, 3]}, [10, 40]),
        ("nyha >= 3 and nyha != '4'", FLAG, {"nyha": [1, 2, 3]}, [0, 1, 0]),
        ("sex == 1", FLAG, {"sex": [0, 1]}, [1, 0]),  # Its level, not its code.
        ("treated and p == 'yes'", FLAG, {"treated": [0, 1], "p": [1, 1]}, [1, 0]),
        ("a > 0", FLAG | {"levels": ["Yes", "No"]}, {"a": [1, -1]}, [0, 1]),
        (
            "'icu' if a > 0 else ward",
            SOURCES["ward"] | {"levels": ["1", "icu", "floor"]},
            {"a": [1, 0], "ward": [2, 2]},
            [1, 0],
        ),
        ("band(a, [65, 80])", SOURCES["stage"], {"a": [64.9, 65, 80, NAN]}, [0, 1, 2, NAN]),
        ("a if a < 9 else missing", NUMBER, {"a": [1, 9]}, [1, NAN]),
        ("a ** b", NUMBER, {"a": [NAN, 1, 10, -1], "b": [0, NAN, 400, 0.5]}, [NAN] * 4),
        (
            "`heart rate` + GA.at.birth * größe",
            NUMBER,
            {"heart rate": [1], "GA.at.birth": [2], "größe": [3]},
            [7],
        ),
        ("seen >= '2020-03-01'", FLAG, {"seen": seconds("2020-02-29 23:59", "2020-03-01")}, [0, 1]),
        ("hours(born, max(born, seen))", NUMBER, {"born": [0, 0], "seen": [-60, 5400]}, [0, 1.5]),
        ("\n a +\n\t1 ", NUMBER, {"a": [1]}, [2]),
    ],
)
def test_values(text, declared, columns, expected):
    np.testing.assert_array_equal(compute(text, declared, **columns), expected)


def test_a_patient_comes_of_age_on_their_birthday():
    born = pd.date_range("1999-01-01", "2003-01-01")
    born = born[(born.month != 2) | (born.day != 29)]
    birthday = seconds(*(born + pd.DateOffset(years=18)))
    assert (compute("years(born, seen)", born=seconds(*born), seen=birthday) == 18).all()
    assert (compute("years(born, seen)", born=seconds(*born), seen=birthday - 1) < 18).all()
    leap = compute(
        "years(born, seen)", born=seconds(*["2000-02-29"] * 2), seen=seconds("2018-02-28", "2018-03-01")
    )
    assert leap[0] < 18 == leap[1]
    start, end = np.random.default_rng(0).integers(-2e9, 2e9, (2, 500))
    assert (
        np.abs(compute("years(born, seen)", born=start, seen=end) - (end - start) / 86400 / 365.25).max()
        < 0.006
    )


@pytest.mark.parametrize(
    ("text", "at", "says"),
    [
        ("a + grösse", "grösse", "Did you mean `größe`"),
        ("größe + lgo(a)", "lgo", "no function `lgo`. Did you mean `log`"),
        ("a + (stage == 'IV')", "stage", "no level `IV`"),
        ("stage == III", "III", "needs quotation marks"),
        ("ward > 'icu'", "ward", "has no order"),
        ("1 + (seen - born)", "seen", r"Use days\(FROM, TO\)"),
        ("a = 1", "=", "write =="),
        ("a ^ 2", "^", r"Write \*\*"),
        ("p && q", "&", "Write `and`"),
        ("a and p", "a", "Compare it with something"),
        ("sex and p", "sex", "one of its levels"),
        ("a # + b", "#", "no comments"),
        ("a == missing", "a", "not known"),
        ("max(a)", "max", "use `take`"),
        ("band(a, 3, 2)", "band", "rising"),
        ("a * 9 ** 9 ** 9", "9 ** 9 ** 9", "exponent may be at most 20"),
        ("a + 1 / 0", "1", "no value"),
        ("seen > '31.12.2020'", "seen", "not a date"),
        ("a + pid", "pid", "identifies the patient"),
        ("a + y", "y", "not known when the prediction is made"),
        ("a[0]", "a", "not understood"),
        ("__import__('os')", "__import__", "no function"),
        ("a.__class__", "a", "is not in"),
        ("(lambda: a)()", "(", "not understood"),
    ],
)
def test_a_mistake_is_pointed_at(text, at, says):
    with pytest.raises(InputError, match=says) as error:
        load(text)
    *_, shown, pointer = str(error.value).splitlines()
    assert shown[pointer.index("^") :].startswith(at)


@pytest.mark.parametrize(
    ("formula", "more", "says"),
    [
        ("a" + " + a" * 600, {}, "over 2,000 characters"),
        ("-" * 100 + "a", {}, "over 60 steps"),
        ("(" * 900 + "a" + ")" * 900, {}, "not understood"),
        ("x + 1", {}, "`x` needs `x`"),
        ("1 + 1", {}, "reads no column"),
        ("seen", {}, "is a date"),
        ("seen", {"declared": DATE}, "no date may leave a site"),
        ("band(a, 1)", {"declared": SOURCES["stage"]}, "2 bands, but there are 3"),
        ("a", {"declared": NUMBER | {"take": "max"}}, "one_row = true"),
        ("ward", {"declared": SOURCES["ward"] | {"take": "max"}}, "no order"),
        ("a", {"cohort": {"time": "sen"}}, "Did you mean `seen`"),
        ("a", {"cohort": {"include": ["p", "a"]}}, "in rule 2 of `cohort.include`, a is a number"),
        (
            "a",
            {"declared": NUMBER | {"window": {"after": "seen", "days": 1}}, "cohort": {"one_row": True}},
            "`time`",
        ),
        ("a", {"outcome": FLAG | {"name": "y", "formula": "p", "positive": ["dead"]}}, "Remove `positive`"),
        ("a", {"database": {"query": "SELECT 1"}}, "unknown key `database`"),
    ],
)
def test_studies_that_cannot_be_built(formula, more, says):
    with pytest.raises(InputError, match=says):
        load(formula, **more)


def test_fuzzed_text_is_a_formula_or_a_clean_refusal(recwarn):
    pieces = [
        *SOURCES,
        *"+-*/()[]{},.:<>'\"`\\%@ \n\0é\ud800",
        "**",
        "==",
        " in ",
        " not ",
        " and ",
        " or ",
        " if ",
    ]
    pieces += [
        " else ",
        "missing",
        "1",
        "0",
        "1e999",
        "9" * 400,
        "1j",
        "'I'",
        "'2020-01-01'",
        "b'x'",
        "f'{a}'",
        "None",
    ]
    pieces += [
        "...",
        "True",
        ":=",
        " for ",
        "lambda ",
        "known(",
        "years(",
        "band(",
        "min(",
        "log(",
        "'\\d'",
        "''",
    ]
    seeds = [
        "a + b * 2",
        "stage in ['I']",
        "years(born, seen) if p else missing",
        "band(a, 1, 2)",
        "min(a, nyha) > 1",
    ]
    seeds += [
        "'I' if not q or sex == 1 else stage",
        "max(born, '2020-01-01') < seen",
        "known(ward) == treated",
    ]
    rng, accepted = random.Random(1), 0
    columns = {name: np.array([0, 1, NAN]) for name in SOURCES}
    for _ in range(12_000):
        words = re.findall(r"'.*?'|\w+|.", rng.choice(seeds))
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(words) + 1)
            words[at : at + rng.randrange(3)] = rng.choices(pieces, k=rng.randrange(3))
        declared = rng.choice([None, *COLUMNS.values()])
        try:
            term = Parser("".join(words), COLUMNS, {}).parse(declared)
        except ValueError as error:
            assert type(error) is ValueError and str(error).endswith("^"), words
        else:
            accepted += 1
            assert term.compute(columns).shape == (3,) and term.words
    assert accepted > 200 and not recwarn.list


def test_no_text_is_ever_run():
    for path in Path(wardround.common.formulas.__file__).parent.glob("*.py"):
        names = {node.id for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Name)}
        assert not names & {"eval", "exec", "compile", "__import__", "open"}


def test_formulas_in_words():
    study = load(
        "a / (b / 100) ** 2", cohort={"include": ["x < 40", "(stage != 'III' or known(a)) and not p"]}
    )
    assert study.recipe.cohort_in_words()[:3] == [
        "x is a divided by ((b divided by 100) to the power 2).",
        "Rule 1: include only if x is below 40.",
        'Rule 2: include only if (stage is not "III" or a is known) and (it is not true that p).',
    ]
