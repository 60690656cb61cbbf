from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from sklearn.neighbors import NearestNeighbors

from flawscope.stages import memory_bank


def test_descriptors_mix_in_their_surroundings_and_have_unit_length():
    patches = np.random.default_rng(0).normal(size=(5, 7, 600)).astype(np.float32)
    mixed = 0.7 * patches + 0.3 * uniform_filter(patches, (3, 3, 1), mode="nearest")
    expected = mixed / np.linalg.norm(mixed, axis=2, keepdims=True)
    found = memory_bank.describe(patches.reshape(1, 1, 35, -1), np.arange(35), np.arange(35).reshape(5, 7))
    np.testing.assert_allclose(found["descriptors"], expected.reshape(35, -1), atol=1e-6)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def bank_of(good, size):
    values, basis = np.pad(good, ((0, 0), (0, 3))), memory_bank.principal_axes(good)
    clusters = memory_bank.clusters_of(good, size)
    sums = np.zeros((clusters.max() + 1, values.shape[1]), np.float32)
    np.add.at(sums, clusters, values)
    return memory_bank.build(sums, np.bincount(clusters), basis)


def search(queries, bank):
    places = np.zeros(len(queries), int)
    return SimpleNamespace(**memory_bank.match(queries, np.zeros((1, 1, 3), np.float32), places, **vars(bank)))


def test_the_residual_is_what_the_ridge_blend_of_each_shards_nearest_entry_leaves():
    good, queries = (unit(np.random.default_rng(n).normal(size=(n, 24))) for n in (700, 50))
    shards = np.split((bank := bank_of(good, 1000)).descriptors, 4)
    offsets = queries[:, None] - np.stack([each[(queries @ each.T).argmax(axis=1)] for each in shards], axis=1)
    weights = np.linalg.solve(offsets @ offsets.swapaxes(1, 2) + 0.05 * np.eye(4), np.ones((50, 4, 1)))
    expected = (weights * offsets).sum(axis=1) / weights.sum(axis=1)
    np.testing.assert_allclose(search(queries, bank).residuals, expected, atol=1e-5)


def test_the_distance_is_that_of_an_exact_search_when_the_basis_loses_nothing():
    good, queries = (unit(np.random.default_rng(n).normal(size=(n, 24))) for n in (700, 2500))
    expected = NearestNeighbors(n_neighbors=1, metric="cosine").fit(good).kneighbors(queries)[0][:, 0]
    assert search(queries, bank_of(good, 1000)).distances == pytest.approx(expected, abs=1e-5)


def test_what_lies_between_good_patches_leaves_less_than_what_lies_beside_them():
    angles = np.linspace(0, 1.5, 40)
    bank = bank_of(np.float32([np.cos(angles), np.sin(angles), 0 * angles]).T, 100)
    half_step, at = (angles[1] - angles[0]) / 2, angles[10:30]
    between = search(np.float32([np.cos(at + half_step), np.sin(at + half_step), 0 * at]).T, bank)
    beside = search(unit(np.float32([np.cos(at), np.sin(at), 0 * at + 10 * half_step]).T), bank)
    assert (
        np.linalg.norm(beside.residuals, axis=1).min()
        > 9 * half_step
        > 3 * np.linalg.norm(between.residuals, axis=1).mean()
    )


def test_a_bank_of_bounded_size_keeps_the_rare_patches():
    rng = np.random.default_rng(0)
    good = unit(np.concatenate([rng.normal(1, 0.01, (20_000, 16)), rng.normal(0, 1, (50, 16))]))
    kept = bank_of(good, 600)
    assert len(np.unique(kept.descriptors, axis=0)) <= 600
    assert NearestNeighbors(n_neighbors=1).fit(kept.descriptors).kneighbors(good[-50:])[0].max() < 1e-3
