import numpy as np
import pytest

from impactd.models.numerics.model_error import ModelError
from impactd.models.signals.features import Features
from impactd.models.signals.signature import MODAL_FREQUENCIES as S
from impactd.models.training.signature_error import error_shape, learn_error
from impactd.models.uncertainty.synthetic import complex_noise


@pytest.mark.parametrize("size", [0.003, 0.03])
@pytest.mark.parametrize("factors", [[1], [1, 1, 3, 3]])
def test_an_error_that_was_planted_is_found(size, factors):
    random, shape, factors = np.random.default_rng(0), (100, 4, len(S)), np.array(factors)
    unit = np.eye(len(S))[None, None]
    transfer, force = complex_noise(unit, shape, random), complex_noise(unit, shape, random)[:, :1]
    relative = factors[:, None, None] ** 2 * error_shape(S, size / 2, size).relative
    planted, exact = ModelError(relative, 0.0 * factors), transfer * force
    noise = np.tile(1e-8 * unit, (100, len(factors), 1, 1))
    spectra = exact + complex_noise(noise + planted.covariances(exact, transfer), shape, random)
    features = Features(np.ones(shape[:2]), spectra, noise)
    found = learn_error(S, features, transfer, (factors > 1).astype(int))[0]
    sizes, expected = (np.sqrt(each.relative.diagonal(0, 1, 2).real) for each in (found, planted))
    assert np.abs(np.log2(sizes / expected)).max() < 1  # The search is rough on purpose.
