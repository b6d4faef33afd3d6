import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesfda as bf


def test_the_papers_design():
    study = bf.simulate(subjects=5000, visits=4, seed=0)
    table, grid = study.table, np.linspace(0, 10, 100)
    assert not table.duplicated(["id", "time"]).any()
    assert_allclose(np.unique(table.time), grid)
    assert_allclose(study.scores.var("subject"), [1, 4 / 9, 1 / 4, 4 / 25], rtol=0.08)
    noise = table.value - study.curves(grid).values[table.id, np.rint(table.time * 9.9).astype(int)]
    assert noise.var() == pytest.approx(0.25, rel=0.04)
    assert_allclose(study.population.mean(grid), grid / 2, atol=1e-9)


def test_designs_and_seeds():
    snippets = bf.simulate("growth", visits=(2, 5), design="snippets", seed=1).table
    assert snippets.groupby("id").time.agg(np.ptp).max() <= 0.3
    assert set(snippets.groupby("id").size()) == {2, 3, 4, 5}
    assert set(bf.simulate("growth", visits=3, design="common").table.time) == {0, 0.5, 1}
    pd.testing.assert_frame_equal(bf.simulate(seed=2).table, bf.simulate(seed=2).table)


@pytest.mark.parametrize(
    "options", [{"population": "x"}, {"subjects": 0}, {"visits": 101}, {"noise_df": 2}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"x|subjects|100 times|degrees"):
        bf.simulate(**options)


def test_pbc_ships_whole():
    table = bf.datasets.pbc()
    assert (len(table), table.id.nunique()) == (1945, 312)
