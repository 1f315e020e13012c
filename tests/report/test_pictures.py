"""What a picture shows is read back from its axes, and set against the results."""

from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser
from typer.testing import CliRunner

import schwinger
from schwinger.cli.app import app
from schwinger.errors import InputError
from schwinger.measurement.views import View
from schwinger.observables.catalogue import FAMILIES, Extent, Family, Name, parse
from schwinger.report import fits, pictures, symbols
from schwinger.report.figures import new_figure
from schwinger.report.plots import HOLLOW_NOTE
from schwinger.report.profiles import Profile, draw_profiles
from schwinger.results.measured import Results, measure_all
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Kind, Problem
from tests.results.toy import Toy, toy_run


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    toy = Toy(width=0.15, charged=0.3)
    return toy_run(tmp_path_factory.mktemp("one"), "default", toy, lattice=[12, 4], wilson_flavours=2, steps=40)


def points(axes, series=0):
    return axes.containers[series][0].get_xydata().T


def test_loops_stand_on_a_logarithmic_axis(ensemble):
    figure = ensemble.plot()
    loops = ensemble.estimate("wilson_loop")
    assert points(figure.axes[0]) == pytest.approx(np.array([loops.r, loops.mean]))
    assert (figure.axes[0].get_yscale(), figure.axes[0].get_ylabel()) == ("log", "$W(r,r)$")
    assert "12×4" in figure.get_suptitle() and "default" not in figure.get_suptitle()


@pytest.mark.parametrize("faults", [(), (Problem(Kind.TOO_SHORT, "few samples"),)])
def test_an_unreliable_point_is_hollow_and_the_title_says_so(ensemble, faults):
    loops = {"plaquette": Estimate(0.9, 0.01), "wilson_loop(2,2)": Estimate(0.7, 0.01, faults=faults)}
    figure = pictures.results_figure([Results(ensemble, loops, {})])
    (hollow,) = (line.get_ydata() for line in figure.axes[0].lines if line.get_markerfacecolor() == "white")
    assert list(hollow[np.isfinite(hollow)]) == [0.7] * len(faults)
    assert (HOLLOW_NOTE in figure.get_suptitle()) == bool(faults)


@pytest.mark.parametrize(("units", "spacing", "ylabel"), [("lattice", 1, r"$a\,V(r)$"), ("g", 0.5, r"$V(r)\,/\,g$")])
def test_the_potential_has_the_units_on_both_axes(ensemble, units, spacing, ylabel):
    axes, _ = ensemble.viewed(units=units).plot("static_potential").axes
    potential = ensemble.estimate("static_potential")
    assert points(axes) == pytest.approx(np.array([potential.r * spacing, potential.mean / spacing]))
    assert axes.get_ylabel() == ylabel


def test_a_mass_has_its_band_over_its_window_and_its_curve_through_the_correlator(ensemble):
    view = ensemble.viewed(units="g")
    correlator, plateau = view.plot("pion_mass(2,5)").axes
    mass = view.estimate("pion_mass(2,5)")
    corners = plateau.collections[-1].get_paths()[0].vertices
    assert corners.min(axis=0) == pytest.approx([1, mass.mean - mass.error])
    assert corners.max(axis=0) == pytest.approx([2.5, mass.mean + mass.error])
    assert points(plateau)[1][:5] == pytest.approx(view.estimate("pion_effective_mass").mean)
    times, curve = correlator.lines[-1].get_xydata().T
    assert curve / curve[0] == pytest.approx(np.cosh(mass.mean * (3 - times)) / np.cosh(mass.mean * 2))
    assert curve[0] == pytest.approx(view.estimate("pion_correlator(2)").mean, rel=0.1)


@pytest.mark.parametrize(("theta", "constant"), [(0, 0), (1, 0.3)])
def test_the_effective_boson_mass_is_flat_for_one_state(theta, constant):
    def result(name):
        return Estimate(constant - np.cosh(0.4 * (8 - parse(name).arguments[0])))

    point = SimpleNamespace(theta=theta, is_even=True, sectors=(), unit=0.5)
    ensemble = SimpleNamespace(result=result, point=point, view=View(), extent=lambda _: Extent(16, 4, 2))
    values = fits.effective_values(fits.Fit(ensemble, parse("boson_mass"), Estimate(0.8)))
    assert len(values) >= 6 and [each.mean for each in values.values()] == pytest.approx([0.8] * len(values))


@pytest.mark.parametrize(("means", "scale", "sign"), [([-4, -2, -1], "log", -1), ([4, -2, 1], "symlog", 1)])
def test_no_sign_is_hidden(ensemble, means, scale, sign):
    values = {parse(f"pion_correlator({t})"): Estimate(mean, 0.01) for t, mean in enumerate(means)}
    _, axes = new_figure()
    draw_profiles(axes, [Profile(ensemble, values)])
    assert list(points(axes)[1]) == [sign * mean for mean in means]
    assert (axes.get_yscale(), axes.get_ylabel().startswith("−")) == (scale, sign < 0)
    assert axes.get_ylim()[0] < min(points(axes)[1])


def test_the_stretches_of_a_run_are_its_partial_means(ensemble):
    (axes,) = ensemble.plot("plaquette").axes
    expected = [part.mean() for part in np.array_split(ensemble.histories("plaquette")[1], 12)]
    assert axes.lines[1].get_ydata() == pytest.approx(expected)


def test_a_momentum_adds_the_dispersion_relation(ensemble):
    *_, axes = ensemble.viewed(units="g", momentum=1).plot("pion_mass").axes
    energies = [ensemble.viewed(momentum=n).estimate("pion_mass").mean for n in (0, 1)]
    assert points(axes) == pytest.approx(2 * np.array([[0, np.pi / 2], energies]))  # a g is 1/2, and L is 4
    p, energy = axes.lines[-2].get_xydata().T
    assert energy**2 - p**2 == pytest.approx(4 * energies[0] ** 2)
    assert axes.get_ylabel() == r"$E_{\pi}(p)\,/\,g$"


def test_a_screening_mass_is_drawn_along_space(tmp_path):
    view = toy_run(tmp_path, lattice=[4, 12], steps=10).viewed(axis="x")
    correlator, plateau = view.plot("pion_mass").axes
    assert points(correlator)[1] == pytest.approx(view.estimate("pion_correlator").mean[:7])
    assert (plateau.get_xlabel(), list(points(plateau)[0])) == ("$x/a$", [1, 2, 3, 4, 5])


def test_a_staggered_curve_alternates_with_its_partner():
    t = np.arange(2, 9)
    means = np.cosh(0.7 * (8 - t)) - 5 * (-1) ** t * np.cosh(0.3 * (8 - t))
    point = SimpleNamespace(unit=1, operators=[schwinger.Staggered(0.1)])
    ensemble = SimpleNamespace(point=point, extent=lambda _: Extent(16, 4, 2))
    fit = fits.Fit(ensemble, parse("a0_mass"), Estimate(0.7, details={"fit_range": [2, 8]}))
    assert fits._fitted_curve(fit, [Estimate(mean, 0.1) for mean in means])[1] == pytest.approx(means)


def test_every_family_is_drawn(ensemble):
    drawn = 0
    for name in FAMILIES:
        try:
            figure = ensemble.plot(name)
        except InputError:
            continue  # such as the index, which Wilson fermions do not have
        drawn += 1
        for axes in figure.axes:
            assert axes.lines, name
            MathTextParser("path").parse(axes.get_ylabel())
    assert drawn >= len(FAMILIES) - 3


def test_a_family_without_a_symbol_is_labelled_by_its_name(ensemble):
    assert symbols.label(Name(Family("new_thing", "", dimension=2)), ensemble) == r"$a^{2}\,\mathrm{new\ thing}$"
    assert symbols.stem(Family("rho_correlator", "")) == r"C_{\mathrm{rho}}"


def test_results_without_values_or_series_are_drawn(ensemble):
    (results,) = measure_all([ensemble], ["pion_mass", "wilson_loop", "charge"])
    for change in ({"series": None, "obs": None}, {"mean": None, "error": None}):
        bare = {name: replace(each, **change) for name, each in results.estimates.items()}
        figure = pictures.results_figure([Results(ensemble, bare, {})])
        assert len(figure.axes) == 4
        figure.draw_without_rendering()


def test_a_scan_of_the_spacing_is_in_units_of_g(tmp_path):
    for size in (4, 8):
        toy_run(tmp_path, str(size), Toy(charged=0.5), lattice=size, box=4, mass_over_g=0.1, steps=20)
    results = measure_all(schwinger.load(tmp_path).values(), ["topological_susceptibility"])
    in_g = [each.estimate("topological_susceptibility").mean for each in schwinger.load(tmp_path, units="g").values()]
    (axes,) = pictures.results_figure(results).axes
    assert points(axes) == pytest.approx(np.array([[1, 0.5], in_g]))
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_xlim()[0]) == (r"$a\,g$", r"$\chi_t\,/\,g^{2}$", 0)


def test_the_users_settings_neither_change_nor_reach_the_file(ensemble, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 31, "pdf.fonttype": 3}):
        ensemble.plot("wilson_loop").savefig(tmp_path / "loops.pdf")
        assert matplotlib.rcParams["font.size"] == 31
    content = (tmp_path / "loops.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content


def test_measure_draws_what_was_asked_for(ensemble, tmp_path):
    arguments = ["measure", str(ensemble.stored.folder), "-o", "static_potential", "--out", str(tmp_path / "v.svg")]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert r"$a\,V(r)$" in (tmp_path / "v.svg").read_text("utf-8")
