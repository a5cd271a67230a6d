"""What a site says in the open rests on its floor of patients, and what a turn sees hides the rest."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from simulated import drive, fitted_view, sites, study, table, unblurred, with_events

import wardround
from wardround.common.evaluation.own import OwnMetrics
from wardround.common.models.dense import may_relay, without_rare_values
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.training_data import TrainingData
from wardround.common.protocol.moves import Relay, once
from wardround.common.protocol.rows import Whole
from wardround.common.protocol.site_steps import CorrelatedPairs, Describe

DESCRIBE = Describe(inputs=5, columns=6, sizes=True, exact_events=True)
on_either_side = pytest.mark.parametrize(("count", "enough"), [(4, False), (5, True)])


def reply(step, frame, **more):
    return drive(study(**more), {"a": frame}, lambda _: once([Relay(step, Whole(), "a")]))[0]


def greeting(frame, **more):
    def plan(roster):
        yield []
        return roster.greetings["a"]

    return drive(study(**more), dict.fromkeys("abc", frame), plan)


def first(frame, count):
    return frame.index < count


@on_either_side
def test_a_correlation_needs_the_floor_on_both_sides(count, enough):
    frame = table(100, 0)
    found = reply(DESCRIBE, frame.assign(smoker=np.where(first(frame, count), "yes", "no")))
    assert (found.associations[3] is not None, found.evidence[3] > 0) == (enough, enough)
    assert (reply(DESCRIBE, with_events(frame, count)).associations[0] is not None) == enough


@pytest.mark.parametrize(("count", "enough"), [(19, False), (20, True)])
def test_a_correlation_and_a_share_need_four_times_the_floor(count, enough):
    frame = table(100, 0).assign(smoker=["yes", "no"] * 50, y=[0, 0, 1, 1] * 25)
    found = reply(DESCRIBE, frame.assign(smoker=frame.smoker.where(first(frame, count))))
    assert (found.associations[3] is not None, found.shares[3] is not None) == (enough, enough)


def test_a_share_never_says_that_nobody_has_a_flag():
    assert reply(DESCRIBE, table(400, 0).assign(smoker="no")).shares[3] == 0.05
    assert reply(DESCRIBE, table(400, 0).assign(smoker="yes")).shares[3] == 0.95


@on_either_side
def test_a_pair_that_few_patients_make_is_not_named(count, enough):
    frame = table(100, 0)
    rare = first(frame, count) * np.arange(1.0, 101)
    assert (
        reply(CorrelatedPairs(inputs=5), frame.assign(marker=rare, noise=rare)).pairs == [(1, 2)]
    ) == enough


@on_either_side
def test_a_missing_share_and_a_distribution_need_the_floor(count, enough):
    frame = table(100, 0)
    found = reply(
        DESCRIBE,
        frame.assign(age=frame.age.mask(first(frame, count)), noise=frame.noise.where(first(frame, count))),
    )
    assert (found.missing[0] > 0, found.missing[2] < 1, len(found.columns[2].means)) == (
        enough,
        enough,
        enough,
    )


@on_either_side
@pytest.mark.parametrize("rare", [0, 1])
def test_events_are_told_only_if_both_classes_meet_the_floor(count, enough, rare):
    frame = table(100, 0)
    frame["y"] = np.where(first(frame, count), rare, 1 - rare)
    assert reply(DESCRIBE, frame).events == (frame.y.sum() if enough else None)
    assert greeting(frame).rare_class == (None if enough else rare)


@on_either_side
def test_a_greeting_hides_each_count_of_few_patients_however_many_rows_they_have(count, enough):
    frame = table(100, 0).assign(id=range(100)).astype({"age": object, "y": object})
    frame.loc[first(frame, count), ["age", "y"]] = "unreadable", None
    long = pd.concat([frame.assign(noise=i) for i in range(3)])
    found, rows = greeting(long, id="id"), 3 * count if enough else None
    assert (found.without_outcome, found.columns["age"].unreadable) == (rows, rows)
    assert (greeting(long[long.id >= 100 - count], id="id").patients is not None) == enough


def test_a_greeting_gives_no_exact_size():
    errors = [greeting(table(40, seed)).patients - 40 for seed in range(12)]
    assert 0 < np.abs(errors).max() <= 5


@on_either_side
def test_a_turn_does_not_see_what_few_patients_have(count, enough):
    frame, few = table(100, 0), np.arange(100) < count
    frame["stage"] = np.where(few, "C", np.where(frame.index < 30, "B", "A"))
    frame["noise"] = few * 7.0
    frame["age"] = frame.age.mask(few)
    frame["marker"] = np.where(few, 3.0, np.nan)
    _, [rows, *_] = fitted_view(study(), {"a": frame, **sites()}, binned=False)
    age, marker, noise, _, stage = without_rare_values(rows).T
    seen = np.isnan(age).sum(), (marker == 3).sum(), (noise == 7).sum(), (stage == 2).sum()
    assert seen == (count * enough,) * 4
    assert (stage == 1).sum() == 30 - count * enough  # A rare level joins the next rarest.
    assert (rows.values[:, 4] == 2).sum() == count  # Sums still see it.


@pytest.mark.parametrize(("count", "enough"), [(10, False), (11, True)])
def test_a_turn_needs_two_patients_for_each_independent_column_and_the_floor(count, enough):
    view, [rows, *_] = fitted_view(study("regression"), sites((count, 100, 100), "regression"), binned=False)
    x = np.tile(np.random.default_rng(0).normal(size=(count, 3)), 2)
    assert may_relay(rows, x, rows.y, view.layout.outcome)[0].sum() == count * enough


@pytest.mark.parametrize(("count", "enough"), [(4, False), (60, True)])
def test_an_auxiliary_label_that_few_patients_have_stays_out_of_a_turn(count, enough):
    tables = {name: frame.assign(other=frame.age) for name, frame in sites().items()}
    tables["s0"].loc[count:, "other"] = np.nan
    content = study(auxiliary={"other": {"type": "regression"}})
    _, [rows, *_] = fitted_view(content, tables, binned=False, auxiliary=True)
    on_a_turn, in_a_sum = (
        TrainingData.of(GatanSettings(), rows, masked=m).weight[:, 1] for m in (False, True)
    )
    assert (np.count_nonzero(on_a_turn), np.count_nonzero(in_a_sum)) == (count * enough, count)


def test_a_sites_own_metrics_are_blurred_and_more_so_where_it_is_small():
    errors = {16: [], 400: []}
    for seed in range(8):
        tables = {"train": table(600, seed)} | {
            f"s{size}": with_events(table(size, seed + size), size // 2)
            .sample(frac=1, random_state=0)
            .assign(age=table(size, seed).age)
            for size in errors
        }
        content = study(
            model={"kind": "naive_bayes"}, validation={"scheme": "holdout", "site": ["s16", "s400"]}
        )
        result = wardround.run(content, tables)
        for site in result.results["sites"][:2]:
            frame = tables[site["name"]]
            squares = (result.predict(frame).prediction - frame.y) ** 2
            errors[len(frame)].append((site["metrics"]["brier"]["value"] - squares.mean()) / squares.sem())
    small, large = (np.sqrt(np.mean(np.square(each))) for each in errors.values())
    assert 0.02 < large < 0.1 < small < 0.6


def test_a_site_of_exactly_the_floor_answers_in_the_open():
    assert reply(DESCRIBE, table(5, 0)).patients == 5


def test_each_figure_of_a_description_carries_noise():
    errors = defaultdict(list)
    for seed in range(12):
        frame = with_events(table(20, seed), 8).assign(noise=np.arange(20.0) - 30, smoker=["yes", "no"] * 10)
        frame["marker"] = frame.age.mask(frame.index < 10)
        found = reply(DESCRIBE.replace(exact_events=False), frame)
        errors["events"].append(found.events - 8)
        errors["missing"].append(20 * found.missing[1] - 10)
        errors["share"].append(20 * found.shares[3] - 10)
        errors["size"].append((found.columns[2].total - 20) / 2)
        errors["mean"].append((found.columns[2].means[0] + 28) * 5 / 4)  # The group spans 4, and holds five.
    for name, in_patients in errors.items():
        assert 0.5 < np.sqrt(np.mean(np.square(in_patients))) < 2.5, name


def test_a_description_of_a_long_table_counts_each_patient_once():
    four = table(100, 0).assign(id=range(100), marker=lambda frame: frame.age.where(frame.index < 4))
    long = pd.concat([four.assign(noise=i) for i in range(6)])
    assert not len(reply(DESCRIBE, long, id="id").columns[1].means)


@on_either_side
def test_copies_are_told_of_only_from_the_floor_on(count, enough):
    frame = table(100, 0)
    assert greeting(pd.concat([frame, frame[:count]])).twins == enough


@on_either_side
def test_a_class_takes_part_in_a_turn_only_from_the_floor_on(count, enough):
    view, [rows, *_] = fitted_view(study(), {"a": with_events(table(100, 0), count), **sites()}, binned=False)
    teach, _ = may_relay(rows, rows.values[:, :1], rows.y, view.layout.outcome)
    assert rows.y[teach].sum() == count * enough


def test_no_figure_of_a_sites_own_metrics_is_exact(monkeypatch):
    replies, answer = [], OwnMetrics.answer

    def spy(step, rows, blur):
        replies.extend(answer(step, rows, each).record for each in (blur, unblurred))
        return answer(step, rows, blur)

    monkeypatch.setattr(OwnMetrics, "answer", spy)
    wardround.run(
        study(model={"kind": "naive_bayes"}, validation={"scheme": "holdout", "site": "s2"}), sites()
    )
    sent, exact = (np.append(list(each.metrics.values()), each.shares) for each in replies)
    assert (sent != exact).all()
