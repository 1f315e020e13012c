"""Plots of the chains themselves: histories, autocorrelations and one field."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from schwinger.lattice.gauge import plaquette_angles, topological_charge
from schwinger.observables.catalogue import parse
from schwinger.observables.recorded import loop_names
from schwinger.report.figures import new_figure
from schwinger.report.symbols import label
from schwinger.results.ensemble import Ensemble

MOST_CHAINS = 4
MOST_POINTS = 1000


def _outer_loops(ensemble: Ensemble) -> list[str]:
    names = loop_names(ensemble.settings.lattice)
    return list(dict.fromkeys([names[0], names[-1]]))


def _symbol(name: str, ensemble: Ensemble) -> str:
    """Of the value on one field, so without the brackets of a mean."""
    return {"charge": "$Q$", "charge_squared": "$Q^2$", "log_weight": "log weight"}.get(name) or label(
        parse(name), ensemble
    )


def histories_figure(ensemble: Ensemble) -> Figure:
    """A long history is drawn as the range of each block of steps, which keeps every spike in view."""
    names = [*_outer_loops(ensemble), "charge", *(["log_weight"] if ensemble.is_audited else [])]
    figure, panels = new_figure(len(names), 1, (6.4, 4.4), sharex=True)
    for axes, name in zip(panels, names, strict=True):
        for number, chain in enumerate(ensemble.histories(name)[:MOST_CHAINS]):
            starts = np.arange(0, len(chain), math.ceil(len(chain) / MOST_POINTS) or 1)
            lowest, highest = np.minimum.reduceat(chain, starts), np.maximum.reduceat(chain, starts)
            steps = ensemble.discard + starts
            if len(starts) == len(chain):
                axes.plot(steps, chain, ".-" if len(chain) < 50 else "-", linewidth=0.6, color=f"C{number}", alpha=0.8)
            else:
                axes.fill_between(steps, lowest, highest, linewidth=0.6, color=f"C{number}", alpha=0.5)
        axes.set_ylabel(_symbol(name, ensemble), fontsize=9)
    shown = min(MOST_CHAINS, len(ensemble.stored.chains))
    panels[0].set_title(f"Histories of {shown} of {len(ensemble.stored.chains)} chains", fontsize=10)
    panels[-1].set_xlabel("step")
    figure.align_ylabels()
    return figure


def autocorrelation_figure(ensemble: Ensemble) -> Figure | None:
    estimates = {name: ensemble.result(name, raw=True) for name in [*_outer_loops(ensemble), "charge_squared"]}
    times = {name: estimate.tau_int for name, estimate in estimates.items() if estimate.tau_int}
    functions = {
        name: rho for name, each in estimates.items() if each.tau_int and each.obs for rho in each.obs.e_rho.values()
    }
    if not times:
        return None
    figure, axes = new_figure()
    for name, tau_int in times.items():
        rho = functions[name][: math.ceil(10 * max(1, *times.values())) + 1]
        axes.plot(
            rho,
            ".-" if len(rho) < 60 else "-",
            label=rf"{_symbol(name, ensemble)}, $\tau_\mathrm{{int}}$ = {tau_int:.1f}",
        )
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="lag in steps", ylabel="autocorrelation")
    axes.set_title("Autocorrelations of the raw chain", fontsize=10)
    axes.legend(fontsize=9)
    return figure


def flux_figure(ensemble: Ensemble) -> Figure | None:
    if not (fields := ensemble.fields()):
        return None
    links = fields[0]
    angles = plaquette_angles(links)
    limit = max(np.abs(angles).max(), 1e-6)
    figure, axes = new_figure()
    aspect = "equal" if max(angles.shape) <= 4 * min(angles.shape) else "auto"
    image = axes.imshow(angles, cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect=aspect)
    figure.colorbar(image, label="plaquette angle")
    axes.set(xlabel="$x/a$", ylabel="$t/a$")
    axes.set_title(f"Flux of the first saved field, Q = {topological_charge(links)}", fontsize=10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure
