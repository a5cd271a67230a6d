"""Laws that must hold for any input."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from simulated import study, table

import wardround
from wardround.client.privacy.masks import MaskingKey
from wardround.common.io.spreadsheet import write_csv
from wardround.common.privacy.patients import VIRTUAL, Patients
from wardround.common.protocol.mask_groups import MaskGroup
from wardround.common.protocol.messages import from_fixed_point, to_fixed_point
from wardround.common.protocol.records import PLAIN, Floats, Record, Words
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.histograms import count_cells, share_out
from wardround.common.study.study import Study
from wardround.simulations.tables import prepare_sites

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)
amounts = st.floats(-1e6, 1e6)
names = st.text(st.characters(categories=["L", "N", "P", "Zs"]), min_size=1, max_size=8)


@quick
@given(arrays(float, st.tuples(st.integers(1, 7), st.just(5)), elements=amounts), st.randoms())
def test_masked_sums_merge_in_any_order(parts, random):
    keys = {f"s{i}": MaskingKey() for i in range(len(parts))}
    group = MaskGroup(names=list(keys), keys=[key.public for key in keys.values()])
    replies = [
        key.mask(to_fixed_point(part, len(parts)), name, group, "round")
        for (name, key), part in zip(keys.items(), parts, strict=True)
    ]
    total = sum(replies)
    random.shuffle(replies)
    assert np.array_equal(sum(replies), total)
    assert np.allclose(from_fixed_point(total), parts.sum(axis=0), rtol=0, atol=1e-6)


@quick
@given(st.lists(st.lists(st.integers(-5, 5), max_size=8), min_size=1, max_size=5))
def test_distributions_and_counts_of_parts_are_those_of_the_whole(parts):
    parts, edges = [np.array(part, float) for part in parts], np.array([-2, 0, 0.5])
    whole = np.concatenate(parts)
    assert Groups.pool([Groups.exact(part) for part in parts[::-1]]).encoded == Groups.exact(whole).encoded
    expected = np.bincount(np.digitize(whole, edges, right=True), minlength=4)
    assert np.array_equal(sum(count_cells(part, edges) for part in parts), expected)
    assert np.array_equal(count_cells(whole, edges, np.ones(len(whole))), expected)


@quick
@given(arrays(float, st.integers(1, 8), elements=st.floats(-5, 500)), st.integers(0, 900))
def test_published_parts_are_whole_not_negative_and_add_up(noisy, total):
    parts = share_out(noisy, total)
    assert (parts.sum(), parts.min() >= 0, (parts % 1).any()) == (total, True, False)


@quick
@given(st.lists(st.tuples(st.integers(VIRTUAL, 5), st.integers(0, 2), amounts), min_size=1, max_size=30))
def test_patients_are_counted_and_bounded_as_pandas_would(rows):
    frame = pd.DataFrame(rows, columns=["patient", "cell", "term"])
    patients, real = Patients(frame.patient.to_numpy(), True), frame[frame.patient != VIRTUAL]
    assert patients.count == real.patient.nunique()
    by_cell = real.groupby("cell").patient.nunique().reindex(range(3), fill_value=0)
    assert patients.by_cell(frame.cell.to_numpy(), 3).tolist() == by_cell.tolist()
    limited = pd.Series(patients.limit(frame[["term"]].to_numpy(), 10)[:, 0]).abs()
    before, after = (each[real.index].groupby(real.patient).sum() for each in (frame.term.abs(), limited))
    assert np.allclose(after, before.clip(upper=10))


class Arrays(Record):
    floats: Floats
    words: Words


@quick
@given(
    arrays(float, array_shapes(min_side=0), elements=st.floats(allow_nan=False, allow_infinity=False)),
    arrays(np.uint64, array_shapes(min_side=0)),
    st.sampled_from([None, PLAIN]),
)
def test_arrays_round_trip_in_messages_and_in_files(floats, words, form):
    back = Arrays.model_validate_json(Arrays(floats=floats, words=words).model_dump_json(context=form))
    assert np.array_equal(back.floats, floats) and np.array_equal(back.words, words)


@quick
@given(st.lists(names, min_size=2, max_size=5, unique=True), st.integers(0, 2**40))
def test_a_study_round_trips_with_its_hash(levels, seed):
    first = Study.load(study(seed=seed, variables={f"x {levels[0]}": {"type": "category", "levels": levels}}))
    assert Study.load(first.model_dump(mode="json")).digest == first.digest


@settings(quick, max_examples=15)
@given(arrays(float, 12, elements=st.floats(-1e9, 1e9, width=32) | st.just(np.nan)))
def test_a_table_round_trips_through_a_csv_file(tmp_path_factory, marker):
    frame, path = table(12, 0).assign(marker=marker), tmp_path_factory.mktemp("law") / "a.csv"
    write_csv(frame, path)
    read, given_as_is = (prepare_sites({"a": each}, Study.load(study()))[0] for each in (path, frame))
    assert np.array_equal(read.values, given_as_is.values, equal_nan=True)


@settings(quick, max_examples=6)
@given(st.integers(0, 1000), st.sampled_from(["trees", "mart", "linear", "naive_bayes"]), st.booleans())
def test_the_order_of_rows_and_columns_changes_nothing(seed, kind, with_id):
    model = {"kind": kind} | {"trees": {"rounds": 1}, "mart": {"trees": 4}}.get(kind, {})
    content = study(model=model, validation={"scheme": "kfold", "folds": 2}, id="key" if with_id else None)
    tables = {
        name: table(90, seed + i).assign(key=np.arange(90) // (1 + with_id)) for i, name in enumerate("ab")
    }
    shuffled = {name: frame.sample(frac=1, random_state=seed).iloc[:, ::-1] for name, frame in tables.items()}
    one, other = (wardround.run(content, each) for each in (tables, shuffled))
    assert one.model.to_json() == other.model.to_json()
    assert one.results["metrics"] == other.results["metrics"]
