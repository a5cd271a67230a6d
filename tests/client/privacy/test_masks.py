"""Masks hide each site's part of a sum, and cancel in the total."""

import base64

import numpy as np
import pytest
from scipy.stats import kstest
from simulated import QUICK_TREES, journal_lines, sites, study

import wardround
from wardround.client.privacy.masks import MaskingKey
from wardround.common.errors import Refusal, StudyStopped
from wardround.common.protocol.mask_groups import MaskGroup
from wardround.common.protocol.messages import from_fixed_point, to_fixed_point


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 12])
def test_masks_cancel_exactly_and_are_never_reused(count):
    keys = {f"s{i:02}": MaskingKey() for i in range(count)}
    mask_group = MaskGroup(names=list(keys), keys=[key.public for key in keys.values()])
    plain = [
        to_fixed_point(values, count) for values in np.random.default_rng(0).normal(0, 1e4, (count, 500))
    ]

    def masked(label):
        return [
            key.mask(words, name, mask_group, label)
            for (name, key), words in zip(keys.items(), plain, strict=True)
        ]

    assert (np.sum(masked("a"), axis=0) == np.sum(plain, axis=0)).all()
    assert (masked("a")[0] == masked("a")[0]).all()
    assert count == 1 or not (masked("a")[0] == masked("b")[0]).any()


@pytest.mark.parametrize("value", [1e12, -1e12, np.inf, np.nan])
def test_a_value_too_large_for_the_fixed_point_is_an_error(value):
    assert from_fixed_point(to_fixed_point(np.array([-1e9, 0.25]), 10)).tolist() == [-1e9, 0.25]
    with pytest.raises(Refusal, match="exceeds"):
        to_fixed_point(np.array([value]), 10)


def words(array):
    return np.frombuffer(base64.b64decode(array["data"]), "<u8")


def test_journalled_sums_are_noise_that_adds_up_to_the_unmasked_total(tmp_path, monkeypatch):
    content = study(model=QUICK_TREES, scheme="none")
    wardround.run(content, sites(), tmp_path / "masked", keep_journal=True)
    wardround.run(content, sites(), tmp_path / "again", keep_journal=True)
    monkeypatch.setattr(MaskingKey, "mask", lambda self, words, *_: words)
    wardround.run(content, sites(), tmp_path / "plain", keep_journal=True)

    def by_site(name):
        # From the sixth round on, sums are amounts, and no longer words made with the sites' own keys.
        lines = [line for line in journal_lines(tmp_path / name) if 5 < line["round"] < 12]
        return np.array(
            [
                np.concatenate(
                    [words(a) for line in lines if line["site"] == site for a in line["reply"]["sums"]]
                )
                for site in sites()
            ]
        )

    masked, plain = by_site("masked"), by_site("plain")
    assert (masked.sum(axis=0) == plain.sum(axis=0)).all()
    assert kstest(masked[0] / 2.0**64, "uniform").pvalue > 1e-6
    assert kstest(plain[0] / 2.0**64, "uniform").pvalue < 1e-6
    assert not (masked == by_site("again")).any()  # Keys do not come from the seed.
    assert not list(tmp_path.rglob("*.key"))


def test_masks_that_do_not_cancel_stop_the_study(monkeypatch):
    mask = MaskingKey.mask
    monkeypatch.setattr(
        MaskingKey, "mask", lambda self, words, name, c, label: mask(self, words, name, c, label + name)
    )
    with pytest.raises(StudyStopped, match="do not cancel"):
        wardround.run(study(scheme="none"), sites())


def test_a_site_whose_key_changed_does_not_mask():
    group = MaskGroup(names=["a", "b"], keys=[MaskingKey().public, MaskingKey().public])
    with pytest.raises(Refusal, match="key has changed"):
        MaskingKey().mask(np.zeros(3, np.uint64), "a", group, "x")
