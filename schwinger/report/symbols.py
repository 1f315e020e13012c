"""The symbols of observables and keys, for the labels of pictures."""

import math
import textwrap
from collections.abc import Mapping, Sequence

from schwinger.observables.catalogue import Family, Name
from schwinger.report.figures import plain
from schwinger.results.ensemble import Ensemble
from schwinger.runfile.reading import value_text
from schwinger.statistics.estimate import Estimate

# A family that is in neither table is labelled by its name.
_SYMBOLS = {
    "plaquette": "W(1,1)",
    "wilson_loop": "W",
    "static_potential": "V",
    "creutz_ratio": r"\chi",
    "polyakov_loop": r"\langle \mathrm{Re}\,P \rangle",
    "polyakov_correlator": "C_P",
    "charge": r"\langle Q \rangle",
    "charge_squared": r"\langle Q^2 \rangle",
    "topological_susceptibility": r"\chi_t",
    "charge_histogram": "P",
    "charge_cumulant": r"\kappa_Q",
    "vacuum_energy": r"[E(\theta) - E(0)]",
    "electric_field": r"\langle E \rangle",
    "flux_correlator": "C_F",
    "boson_mass": "M",
    "condensate": r"\langle \mathrm{Tr}\,S / V \rangle",
    "subtracted_condensate": r"\Sigma",
    "pcac_mass": r"m_\mathrm{PCAC}",
    "decay_constant": r"F_\pi",
    "dirac_eigenvalue": r"|\lambda|",
    "index": r"\langle \nu \rangle",
    "log_det": r"\langle \ln |\det D| \rangle",
    "determinant_sign": r"\langle \mathrm{sign}\,\det D \rangle",
    "log_partition_function": r"\ln Z",
}
_CHANNELS = {"pion": r"\pi", "neutral_pion": r"\pi^0", "eta": r"\eta", "sigma": r"\sigma", "a0": "a_0", "current": "J"}
_KEYS = {
    "beta": r"$\beta$",
    "box": r"$gT \times gL$",
    "mass": "$am$",
    "mass_over_g": "$m/g$",
    "kappa": r"$\kappa$",
    "theta": r"$\theta$",
    "momentum": r"$pL/2\pi$",
    "sector": "$|Q|$",
    "flow": r"$t_\mathrm{flow}/a^2$",
    "twisted_mass": r"$a\mu$",
    "mass_splitting": r"$a\,\Delta m$",
    "valence mass": r"$am_\mathrm{valence}$",
    "valence kappa": r"$\kappa_\mathrm{valence}$",
    "valence mass_over_g": r"$m_\mathrm{valence}/g$",
    "wilson_flavours": r"Wilson $N_f$",
    "overlap_flavours": r"overlap $N_f$",
    "smearing.steps": "stout steps",
    "smearing.rho": r"$\rho$",
}
DISTANCES = ("r", "t", "x")  # the arguments that are lengths


def stem(family: Family, is_energy: bool = False) -> str:
    """The symbol without arguments or units, as mathtext. At a momentum, what is fitted is an energy."""
    if family.name == "boson_mass" and is_energy:
        return "E"
    if family.name in _SYMBOLS:
        return _SYMBOLS[family.name]
    mass = "E" if is_energy else "m"
    for ending, letter in (("_correlator", "C"), ("_effective_mass", mass + r"^\mathrm{eff}"), ("_mass", mass)):
        if family.name.endswith(ending):
            channel = family.name.removesuffix(ending)
            return f"{letter}_{{{_CHANNELS.get(channel) or _upright(channel)}}}"
    return _upright(family.name)


def _upright(name: str) -> str:
    return r"\mathrm{" + name.replace("_", r"\ ") + "}"


def in_units(symbol: str, dimension: int, ensemble: Ensemble) -> str:
    """A pure number: a quantity of mass dimension d times a^d, or over g^d."""
    power = f"^{{{dimension}}}" if dimension != 1 else ""
    if not dimension:
        return f"${symbol}$"
    return f"${symbol}\\,/\\,g{power}$" if ensemble.view.units == "g" else f"$a{power}\\,{symbol}$"


def has_momentum(name: Name, ensemble: Ensemble) -> bool:
    return bool(ensemble.view.options.for_name(name).momentum)


def axis_letter(letter: str, name: Name, ensemble: Ensemble) -> str:
    """An argument as pictures call it. A correlator may run along space, and the charge is Q."""
    return {"q": "Q", "t": "x" if ensemble.view.options.for_name(name).along_space else "t"}.get(letter, letter)


def view_keys(ensemble: Ensemble) -> dict[str, object]:
    return ensemble.view.keys | ensemble.view.choices


def label(name: Name, ensemble: Ensemble, arguments: Sequence[object] | None = None) -> str:
    """Such as $a V(3)$. `arguments` stand in for the name's own, as letters do on the axis of a whole family."""
    inside = ",".join(map(str, name.arguments if arguments is None else arguments))
    symbol = stem(name.family, has_momentum(name, ensemble))
    return in_units(symbol + (f"({inside})" if inside else ""), name.family.dimension, ensemble)


def part_shown(points: Sequence[Estimate]) -> str:
    """Of results that θ makes complex."""
    return "Im " if any(each.is_imaginary for each in points) else "Re " * any(each.imaginary for each in points)


def with_value(symbol: str, result: Estimate) -> str:
    return f"{symbol} = {result.text.replace('-', '−')}{'' if result.reliable else ', not reliable'}"


def argument_label(letter: str, ensemble: Ensemble) -> str:
    if letter in DISTANCES:
        return f"$g\\,{letter}$" if ensemble.view.units == "g" else f"${letter}/a$"
    return f"${letter}$"


def key_label(key: str) -> str:
    """`proposal` for proposal.method, and `samples` for determinant.samples."""
    return _KEYS.get(key) or plain(key.removesuffix(".method").rpartition(".")[2].replace("_", " "))


def keys_label(keys: Mapping[str, object]) -> str:
    return ", ".join(_key_with_value(key, value) for key, value in keys.items())


def _key_with_value(key: str, value: object) -> str:
    if key == "lattice" and isinstance(value, Sequence):
        return "×".join(map(str, value))
    if key == "box" and isinstance(value, Sequence):
        return f"{key_label(key)} = {value[0]:g}×{value[1]:g}"
    text = f"{value:.4g}".replace("-", "−") if isinstance(value, float) else plain(value_text(value))
    return f"{key_label(key)} = {'π' if value == math.pi else text}"


def _physics_parts(ensemble: Ensemble) -> list[str]:
    settings = ensemble.settings
    changed = view_keys(ensemble)
    keys = {key: value for key, value in settings.physics.items() if key not in (settings.count_key, "smearing.rho")}
    if given := next((key for key in ("mass_over_g", "kappa") if getattr(settings, key) is not None), None):
        keys = {
            given if key == "mass" else key: getattr(settings, given) if key == "mass" else value
            for key, value in keys.items()
        }
    if changed.keys() & {"mass", "kappa", "mass_over_g"} or (settings.is_quenched and not settings.mass):
        keys = {key: value for key, value in keys.items() if key not in ("mass", "kappa", "mass_over_g")}
    if settings.box and not changed.keys() & {"beta", "box"}:
        keys["box"] = settings.box
    parts = [_key_with_value(key, value) for key, value in (keys | changed).items()]
    if settings.fermion_action or changed.keys() & {"staggered_fields", "wilson_flavours", "overlap_flavours"}:
        return parts
    kind = settings.count_key.partition("_")[0].replace("wilson", "Wilson")
    return [*parts, "quenched" if settings.is_quenched else f"$N_f$ = {settings.action.flavours:g} {kind}"]


def physics_title(ensembles: Sequence[Ensemble], width: int = 90) -> str:
    """What all the ensembles have in common."""
    first, *others = map(_physics_parts, ensembles)
    shared = [part.replace(" ", "\xa0") for part in first if all(part in other for other in others)]
    return textwrap.fill(", ".join(shared), width, break_long_words=False, break_on_hyphens=False)
