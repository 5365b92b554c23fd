"""The tree of tiers, against sets of members, and as a sweep's page shows it."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from browser import visit
from playwright.sync_api import expect

from pictier.pipeline.experiment.result_table import prepared
from pictier.pipeline.experiment.selection import chosen_row
from pictier.pipeline.report import sweep_page
from pictier.pipeline.report.figures import SavedFigure
from pictier.pipeline.report.tier_tree import sample_tree, tier_tree, typical_members
from pictier.stages.index.rules.tiers import Tiers


def uneven_tiers(count, seed, default=3):
    """Seven tiers, each of which divides some categories of the one before. Their numbers have gaps."""
    rng, tier, tiers = np.random.default_rng(seed), np.zeros(count, int), []
    for depth in range(7):
        parts = rng.choice([1, 2, 3, 5], tier.max() + 1) if depth else np.array([5])
        tier = np.unique(5 * tier + rng.integers(parts[tier]), return_inverse=True)[1]
        tiers.append(rng.permutation(2 * tier.max() + 2)[tier])
    return Tiers(np.array(tiers), default)


@pytest.mark.parametrize("default", [0, 3, 6])
def test_each_set_of_members_is_one_branch_under_the_smallest_that_holds_it(default):
    tiers = uneven_tiers(200, seed=default, default=default)
    sets = [{frozenset(np.flatnonzero(tier == n)) for n in set(tier)} for tier in tiers.categories]
    distinct, branches = set().union(*sets), list(tier_tree(tiers).descendants())
    members = {branch: frozenset(branch.members(tiers)) for branch in branches}
    assert Counter(members.values()) == Counter(distinct) and len(distinct) < sum(map(len, sets))
    assert {members[branch] for branch in branches if branch.tier == default} == sets[default]
    for branch, own in members.items():
        holders = sorted((other for other in distinct if own < other), key=len, reverse=True)
        assert [members[above] for above in branch.ancestors()] == holders and branch.size == len(own)
        sizes = [child.size for child in branch.children]
        assert sizes == sorted(sizes, reverse=True) and sum(sizes) in (0, len(own))


def test_typical_images_are_shared_out_by_size_at_every_depth():
    sizes, x = [41, 21, 21], np.arange(83, dtype=np.float32)[:, None]
    tiers = Tiers(np.repeat([[0, 0, 0], [0, 0, 1], [0, 1, 2]], sizes, axis=1))
    (top,) = tier_tree(tiers).children
    assert typical_members(top, tiers, x.__getitem__, 4) == [20, 72, 51, 19]
    assert sorted(typical_members(top, tiers, x.__getitem__, 100)) == list(range(83))


def test_the_sample_is_bounded_and_every_branch_in_it_has_an_image(make_gallery):
    gallery = replace(make_gallery(2000), tiers=(tiers := uneven_tiers(2000, seed=1)))
    whole = sample_tree(gallery, 10_000, 2000)
    assert whole.counts[-1] > 500 and len(whole.rows) == 2000
    assert set(whole.shown) == set(whole.root.descendants())
    part = sample_tree(gallery, 100, 150)
    assert 95 < len(part.shown) <= 100 and len(part.rows) == 150
    for branch, (rows, _) in part.shown.items():
        assert rows and set(rows) <= set(branch.members(tiers))
        assert all(above in part.shown for above in branch.ancestors())


def test_the_page_opens_branch_by_branch_and_accounts_for_every_image(
    browser, tmp_path, sweep_rows, make_best, make_gallery, monkeypatch
):
    monkeypatch.setattr(sweep_page, "save", lambda figure, folder, name: SavedFigure("", 0))
    monkeypatch.setattr(sweep_page, "_MAX_BRANCHES", 40)
    rows = sweep_rows()
    gallery = replace(make_gallery(300), tiers=uneven_tiers(300, seed=2))
    best = replace(make_best(chosen_row(prepared(rows)).key), gallery=gallery)
    sweep_page.write_sweep_report(tmp_path, rows, best)
    with visit(browser, (tmp_path / "report.html").as_uri()) as seen:
        branches, closed = (
            seen.page.locator(".branch:visible"),
            seen.page.locator(".tree details:not([open])"),
        )
        expect(branches).to_have_count(shown := 5)
        while closed.count():
            opener = closed.first.locator("summary").first
            shown += int(opener.inner_text().split()[0])
            opener.press("Enter") if shown % 2 else opener.click()
            expect(branches).to_have_count(shown)
        assert 35 < shown <= 40
        leaves = seen.page.locator(".tree li:not(:has(li))").all_inner_texts()
        sizes = [re.findall(r"(\d+) images?", text) for text in leaves]
        assert sum(int(own[0]) for own in sizes) == 300
        assert any("Not shown" in text for text in leaves) and all(len(set(own)) == 1 for own in sizes)
    assert seen.errors == []
