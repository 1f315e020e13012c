"""A particle's energy against its momentum."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from schwinger.report.fits import Fit
from schwinger.report.plots import draw_points
from schwinger.report.symbols import in_units, label
from schwinger.results.measured import measure_all


def draw_dispersions(axes: Axes, fits: Sequence[Fit]) -> None:
    """The energies at each momentum up to the fit's own. The curves follow from the mass alone, and are no fits.

    Relativity asks for E² = m² + p². A free boson on the lattice has cosh E = cosh m + 1 - cos p instead.
    """
    for colour, fit in enumerate(fits):
        ensemble, name, unit = fit.ensemble, str(fit.name), fit.ensemble.point.unit
        numbers = range(ensemble.view.momentum + 1)
        views = [ensemble.viewed(momentum=number) for number in numbers]
        energies = [each.estimates[name] for each in measure_all(views, [name])]
        step = 2 * np.pi / ensemble.extent(fit.name).space
        draw_points(axes, np.multiply(numbers, step / unit), energies, colour, fit.label)
        if energies[0].mean is None:
            continue
        mass, p = energies[0].mean * unit, np.linspace(0, (numbers[-1] + 0.2) * step, 100)
        curves = {
            ("-", r"$\sqrt{m^2 + p^2}$"): np.hypot(mass, p),
            (":", "free lattice boson"): np.arccosh(np.cosh(mass) + 1 - np.cos(p)),
        }
        for (style, text), energy in curves.items():
            axes.plot(p / unit, energy / unit, style, color=f"C{colour % 10}", lw=1, label=None if colour else text)
    axes.set(xlabel=in_units("p", 1, fits[0].ensemble), ylabel=label(fits[0].name, fits[0].ensemble, ["p"]))
