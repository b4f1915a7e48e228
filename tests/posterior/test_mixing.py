import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bayesformula.engine.chains import Chains
from bayesformula.posterior.sampling.mixing import allot, interleave


@given(st.integers(1, 6), st.integers(1, 4), st.integers(1, 50), st.integers(0, 1000))
def test_each_chain_takes_each_runs_first_draws_in_order_and_in_their_share(
    parts, chains, draws, seed
):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(parts, 0.5))
    counts = allot(shares, chains, draws, rng)
    runs = []
    for part, length in enumerate(counts.max(axis=0) + rng.integers(1, 4, parts)):
        labels = np.array([(part, *place) for place in np.ndindex(chains, length)], float)
        runs.append(Chains.of(labels, {"n_steps": labels[:, 2]}))

    mixed = interleave(runs, counts, np.arange(parts), rng)

    assert (np.abs(counts - shares * draws) < 1).all()
    assert (mixed.stats["peak"] == mixed.kept[:, 0]).all()
    assert (mixed.stats["n_steps"] == mixed.kept[:, 2]).all()
    for chain, own in enumerate(mixed.kept.reshape(chains, draws, 3)):
        assert (own[:, 1] == chain).all()
        for part in range(parts):
            assert own[own[:, 0] == part, 2].tolist() == list(range(counts[chain, part]))
