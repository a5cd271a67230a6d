"""Each run has fresh masking keys, signed by the pinned ones, and a graph of partners that nobody chooses."""

import json
import os
import time
from math import ceil, log2

import numpy as np
import pytest
from deployment.harness import QUICK
from deployment.offline import conduct

from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.runs import KEPT_DAYS, Runs
from wardround.client.privacy.masks import MaskingKey
from wardround.client.privacy.run_key import RunKey, Scope, shuffled_neighbours
from wardround.common.deployment.keys import PrivateKeys
from wardround.common.errors import InputError, Refusal
from wardround.common.protocol.mask_groups import MaskGroup

ONCE = QUICK | {"validation.scheme": "none"}
SCOPE, NOTHING = Scope("run", "study"), np.zeros(4, np.uint64)


class Sites:
    def __init__(self, count):
        self.lasting = {f"s{i}": PrivateKeys() for i in range(count)}
        self.pinned = {name: keys.public for name, keys in self.lasting.items()}

    def key(self, name, scope=SCOPE, signer=None, private=None, lasting=None):
        fresh = MaskingKey(private)
        signature = (signer or self.lasting[name]).sign(
            scope.statement(name, self.pinned[name], fresh.public)
        )
        return RunKey(fresh.private, signature, scope, lasting or self.lasting[name], self.pinned)


def group_of(members):
    names, keys = zip(*members, strict=True)
    return MaskGroup(
        names=names, keys=[key.public for key in keys], signatures=[key.signature for key in keys]
    )


@pytest.mark.parametrize("count", [2, 3, 9])
def test_masks_cancel_also_where_not_every_pair_shares_one(count, monkeypatch):
    monkeypatch.setattr("wardround.client.privacy.run_key.MARGIN", -2 if count == 9 else 20)
    sites = Sites(count)
    members = [(name, sites.key(name)) for name in sites.lasting]
    masked = [key.mask(NOTHING, name, group_of(members), "label") for name, key in members]
    assert all(part.all() for part in masked) and not np.sum(masked, axis=0).any()
    assert len(members[0][1].neighbours(group_of(members), 0)) == {2: 1, 3: 2, 9: 4}[count]


@pytest.mark.parametrize(("count", "degree"), [(20, 19), (53, 52), (100, 54), (500, 58)])
def test_the_degree_grows_with_the_sites(count, degree):
    keys = [os.urandom(32).hex() for _ in range(count)]
    own = shuffled_neighbours(keys, 0)
    assert len(set(own) - {0}) == len(own) == degree == min(count - 1, 2 * (20 + ceil(log2(count))))
    assert all(0 in shuffled_neighbours(keys, other) for other in own)


def test_the_graph_follows_from_every_key_and_not_from_the_order_that_the_coordinator_gives():
    keys = [os.urandom(32).hex() for _ in range(200)]

    def partners(listed):
        return {listed[i] for i in shuffled_neighbours(listed, listed.index(keys[0]))}

    assert partners(keys) == partners(keys[::-1]) == partners(sorted(keys))
    assert len(partners(keys) & partners([*keys[:-1], os.urandom(32).hex()])) < 40  # Of 56. By chance, 16.


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda sites: [("s1", sites.key("s1", signer=PrivateKeys()))], "not signed"),
        (lambda sites: [("s1", sites.key("s1", Scope("an earlier run", "study")))], "not signed"),
        (lambda sites: [("s1", sites.key("s1", Scope("run", "another study")))], "not signed"),
        (lambda sites: [("s1", sites.key("s2"))], "not signed"),
        (lambda sites: [("s1", MaskingKey())], "not signed"),
        (lambda sites: [("s9", sites.key("s1"))], "has not approved 's9'"),
        (lambda sites: [("s1", sites.key("s1"))] * 2, "named once"),
    ],
)
def test_a_key_that_its_site_did_not_make_for_this_run_is_refused(other, words):
    sites = Sites(3)
    own = sites.key("s0")
    group = group_of([("s0", own), *other(sites)])
    with pytest.raises(Refusal, match=words):
        own.mask(NOTHING, "s0", group, "label")
    with pytest.raises(Refusal, match=words):
        own.seals(group, "run")


def test_neither_the_lasting_keys_nor_the_runs_key_alone_give_a_mask():
    sites = Sites(2)
    own, partner = sites.key("s0"), sites.key("s1")

    def mask(key):
        return key.mask(NOTHING, "s0", group_of([("s0", key), ("s1", partner)]), "label")

    assert (mask(own) == mask(sites.key("s0", private=own.private))).all()
    assert not (mask(own) == mask(sites.key("s0"))).any()
    assert not (mask(own) == mask(sites.key("s0", private=own.private, lasting=PrivateKeys()))).any()


def test_each_run_has_its_own_key_which_lasts_until_it_ends(deployment, tmp_path):
    deployment.approve(ONCE)
    kit, greeted = SiteKit(deployment.sites["east"]), set()
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        conduct(deployment, ONCE, folder=folder)
        header, greeting, *_ = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
        greeted.add(greeting["reply"]["records"][0]["key"])
    assert len(greeted - {kit.keys.public.masking_key}) == 2

    path = kit.state / "run-keys" / header["run"]
    private = path.read_bytes()
    os.link(path, tmp_path / "same blocks")
    Runs(kit).end("../../keys/node.key", "")
    Runs(kit).end(header["run"], "the run ended")
    assert not any(private in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    with pytest.raises(InputError, match="no longer has this run's key"):
        conduct(deployment, ONCE, folder=tmp_path / "second")
    conduct(deployment, ONCE, folder=tmp_path / "first")


def test_an_abandoned_runs_key_is_destroyed(deployment):
    kit = SiteKit(deployment.sites["east"])
    for run, days in (("a", KEPT_DAYS - 1), ("b", KEPT_DAYS + 1)):
        Runs(kit).key(Scope(run, "study"))
        os.utime(kit.state / "run-keys" / run, (time.time() - days * 86400,) * 2)
    Runs(kit).end_abandoned()
    assert Runs(kit).unfinished() == ["a"]
    with pytest.raises(Refusal, match="for another study"):
        Runs(kit).key(Scope("a", "another"))
