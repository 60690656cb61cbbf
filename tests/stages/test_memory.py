import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from sklearn.neighbors import NearestNeighbors

from flawscope.stages import memory


def test_descriptors_mix_in_their_surroundings_and_have_unit_length():
    patches = np.random.default_rng(0).normal(size=(5, 7, 600)).astype(np.float32)
    mixed = (0.7 * patches + 0.3 * uniform_filter(patches, (3, 3, 1), mode="nearest")).reshape(35, 600)
    expected = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
    np.testing.assert_allclose(memory.descriptors(np.stack([patches + 1, patches - 1])), expected, atol=1e-6)


def test_distances_are_those_of_an_exact_search_when_the_basis_loses_nothing():
    good, queries = np.random.default_rng(0).normal(size=(2, 700, 24)).astype(np.float32)
    expected = NearestNeighbors(n_neighbors=1).fit(good).kneighbors(queries)[0][:, 0] ** 2
    found = memory.distances(queries, memory.remember(good, memory.principal_axes(good)))
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_bank_of_bounded_size_keeps_the_rare_patches():
    rng = np.random.default_rng(0)
    common, rare = rng.normal(0, 0.01, (20_000, 16)), rng.normal(0, 0.3, (50, 16))
    good = np.concatenate([common, rare]).astype(np.float32)
    kept = memory.remember(good, memory.principal_axes(good), size=600)
    assert len(kept.bank) == 600
    assert memory.distances(good[-50:], kept).max() < 1e-6
