import numpy as np
import pytest

from schwinger.measurement.guards import estimate
from schwinger.statistics.continuum import EVEN_POWERS, LINEAR, WITH_LOGARITHM, continuum_limit, with_bounded_logarithm
from schwinger.statistics.estimate import derive, unknown
from schwinger.statistics.gamma import analyse
from tests.statistics import made_up

FIVE = (4, 6.25, 9, 16, 36)


def kinds(limit):
    return [fault.kind for fault in limit.result.faults]


def test_a_hidden_logarithm_is_covered_where_the_plain_fit_misses_it():
    rng = np.random.default_rng(1)
    limits = [continuum_limit(*made_up.study(rng, logarithm=120), WITH_LOGARITHM) for _ in range(30)]
    plain = [limit.fits[0] for limit in limits]
    assert np.mean([fit.p_value > 0.01 for fit in plain]) > 0.8
    assert not any(abs(fit.limit.value - 1) < 2 * fit.limit.dvalue for fit in plain)
    assert np.mean([abs(limit.result.mean - 1) < 2 * limit.result.error for limit in limits]) >= 0.9
    assert all(limit.result.reliable for limit in limits)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_each_fit_is_weighted_least_squares_at_any_scale(scale):
    spacings, values = made_up.study(np.random.default_rng(2), logarithm=50, betas=FIVE)
    values = [value.scaled(scale) for value in values]
    result, fits, weights = continuum_limit(spacings, values, WITH_LOGARITHM)
    means, errors = np.array([(value.mean, value.error) for value in values]).T
    for fit in fits:
        kept = slice(fit.dropped, None)
        solution = np.linalg.pinv((fit.form.columns(np.array(spacings)) / errors).T[kept])[0]
        assert fit.limit.value == pytest.approx(solution @ (means / errors)[kept], rel=1e-7)
        assert fit.limit.dvalue == pytest.approx(np.linalg.norm(solution), rel=1e-5)
    assert {fit.dropped for fit in fits} == {0, 1, 2}
    assert result.mean == pytest.approx(np.dot(weights, [fit.limit.value for fit in fits]))
    analyse(result.obs)
    assert result.obs.dvalue == pytest.approx(result.error)
    assert result.error > result.details["statistical_error"]


def test_a_linear_artefact_needs_the_linear_forms():
    study = made_up.study(np.random.default_rng(3), linear=3000, betas=FIVE)
    right, wrong = (continuum_limit(*study, forms).result for forms in (LINEAR, WITH_LOGARITHM))
    assert right.reliable
    assert abs(right.mean - 1) < 3 * right.error
    assert abs(wrong.mean - 1) > 3 * wrong.error


def test_what_cannot_be_extrapolated_says_so():
    spacings, values = made_up.study(np.random.default_rng(4), betas=FIVE)
    assert kinds(continuum_limit(spacings[:2], values[:2], WITH_LOGARITHM)) == ["too few spacings"]
    assert continuum_limit(spacings[:2], [values[0], unknown()], WITH_LOGARITHM).result.mean is None
    outlier = [*values[:3], values[3].scaled(1.01), values[4]]
    assert kinds(continuum_limit(spacings, outlier, WITH_LOGARITHM)) == ["poor fit"]
    steep = [derive(lambda mean, a=a: mean + 40 * a**2, value) for a, value in zip(spacings, values, strict=True)]
    assert kinds(continuum_limit(spacings, steep, WITH_LOGARITHM)) == ["coarse lattices"]


@pytest.mark.parametrize("bound", [1e-6, 0.01])
def test_a_bound_on_the_logarithm_counts_as_one_more_datum(bound):
    spacings, values = made_up.study(np.random.default_rng(5), logarithm=50)
    result, fits, _ = continuum_limit(spacings, values, with_bounded_logarithm(bound))
    errors = np.array([value.error for value in values])
    longest = fits[-1]
    design = np.vstack([(longest.form.columns(np.array(spacings)) / errors).T, [0, 0, 0, 1 / bound]])
    assert longest.limit.dvalue == pytest.approx(np.linalg.norm(np.linalg.inv(design)[0]), rel=1e-4)
    assert result.reliable
    assert result.error < continuum_limit(spacings, values, WITH_LOGARITHM).result.error


def test_a_lattice_that_only_an_untested_form_can_describe_is_named():
    rng, spacings = np.random.default_rng(6), [beta**-0.5 for beta in (2.25, 4, 9)]
    noise = rng.normal(size=(3, 1000))
    rows = zip((0.0108, 0.0067, 0.0062), 0.007 * (noise.T - noise.mean(axis=1)).T, "abc", strict=True)
    result = continuum_limit(
        spacings, [estimate([mean + row], name=name) for mean, row, name in rows], EVEN_POWERS
    ).result
    (problem,) = (fault for fault in result.faults if fault.kind == "poor fit")
    assert "beta 2.25" in problem.cure


def test_every_dropped_ensemble_costs_weight():
    spacings, values = made_up.study(np.random.default_rng(7), betas=(4, 4, 4, 9, 16, 36))
    fit = next(fit for fit in continuum_limit(spacings, values, EVEN_POWERS).fits if fit.dropped == 1)
    assert fit.log_weight == pytest.approx(-fit.chi_squared / 2 - 3)
