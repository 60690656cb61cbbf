import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from sklearn.neighbors import NearestNeighbors

from flawscope.stages import memory_bank


def test_descriptors_mix_in_their_surroundings_and_have_unit_length():
    patches = np.random.default_rng(0).normal(size=(5, 7, 600)).astype(np.float32)
    mixed = 0.7 * patches + 0.3 * uniform_filter(patches, (3, 3, 1), mode="nearest")
    expected = mixed / np.linalg.norm(mixed, axis=2, keepdims=True)
    found = memory_bank.descriptors(patches.reshape(35, -1), np.arange(35), np.arange(35).reshape(5, 7))
    np.testing.assert_allclose(found, expected.reshape(35, -1), atol=1e-6)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def test_distances_are_those_of_an_exact_search_of_the_shelves_when_the_basis_loses_nothing():
    good, queries = unit(np.random.default_rng(0).normal(size=(2, 700, 24)))
    kept = memory_bank.build(good, memory_bank.principal_axes(good), memory_bank.cells_of(good, 1000))
    np.testing.assert_allclose(np.sort(np.unique(kept.bank, axis=0), axis=0), np.sort(good, axis=0), atol=1e-6)
    each = [NearestNeighbors(n_neighbors=1).fit(shelf).kneighbors(queries)[0] for shelf in np.split(kept.bank, 4)]
    squares = np.square(each)[..., 0]
    odd = squares[0] >= np.sort(squares[0])[-176]  # a quarter of 700, and one
    assert memory_bank.search(queries, kept).distances == pytest.approx(
        np.where(odd, squares.mean(axis=0), squares[0]), rel=1e-4
    )


def test_a_bank_of_bounded_size_keeps_the_rare_patches():
    rng = np.random.default_rng(0)
    good = unit(np.concatenate([rng.normal(1, 0.01, (20_000, 16)), rng.normal(0, 1, (50, 16))]))
    kept = memory_bank.build(good, memory_bank.principal_axes(good), memory_bank.cells_of(good, 600))
    assert len(np.unique(kept.bank, axis=0)) <= 600
    assert NearestNeighbors(n_neighbors=1).fit(kept.bank).kneighbors(good[-50:])[0].max() < 1e-3


def test_slightly_other_descriptors_give_nearly_the_same_distances():
    rng = np.random.default_rng(0)
    good, queries = unit(rng.normal(size=(6000, 16))), unit(rng.normal(size=(500, 16)))
    found = []
    for each in (good, unit(good + rng.normal(0, 1e-4, good.shape))):
        found.append(
            memory_bank.search(
                queries, memory_bank.build(each, memory_bank.principal_axes(each), memory_bank.cells_of(each, 600))
            ).distances
        )
    assert np.median(abs(found[0] / found[1] - 1)) < 0.01
