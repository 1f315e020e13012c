"""What people may call an observable, and what to measure for it here."""

from collections.abc import Mapping

from schwinger.wording import TEMPERATURE, nearest_name

_SYNONYMS = {
    "condensate": ("chiral_condensate", "quark_condensate", "fermion_condensate", "pbp", "psibarpsi", "psi_bar_psi"),
    "static_potential": ("potential", "quark_potential", "heavy_quark_potential", "v"),
    "wilson_loop": ("loop", "w"),
    "plaquette": ("plaq", "average_plaquette", "gauge_action", "action_density"),
    "polyakov_loop": ("polyakov", "wilson_line", "polyakov_line"),
    "charge": ("topological_charge", "topology", "q", "winding_number", "instanton_number"),
    "charge_squared": ("q2", "q_squared"),
    "topological_susceptibility": ("susceptibility", "chi_t", "chi_top"),
    "boson_mass": ("photon_mass", "schwinger_mass", "schwinger_boson_mass", "vector_mass", "mass_gap"),
    "pion_mass": ("m_pi", "mpi", "meson_mass", "pseudoscalar_mass", "triplet_mass"),
    "eta_mass": ("eta_prime_mass", "singlet_mass"),
    "pcac_mass": ("quark_mass", "awi_mass", "m_pcac"),
    "decay_constant": ("f_pi", "fpi", "pion_decay_constant"),
    "dirac_eigenvalue": ("eigenvalue", "spectrum", "dirac_spectrum"),
    "log_det": ("determinant", "fermion_determinant"),
    "log_partition_function": ("free_energy", "partition_function"),
}
_EXPLANATIONS = {
    "string_tension": (
        "the string tension is the slope of `static_potential(r)`, which `creutz_ratio(r,t)` gives. It is a constant "
        "only without fermions, since they screen the charges."
    ),
    "temperature": f"{TEMPERATURE}.",
}


def advice(name: str, usages: Mapping[str, str]) -> str:
    """A sentence for a name that is not in `usages`, which maps each family to how it is written. It may be empty."""
    meant = {other: family for family, others in _SYNONYMS.items() if family in usages for other in others}
    # A short name such as `q` is near to too much, so it counts only as it stands.
    others = [other for other in (*meant, *_EXPLANATIONS) if len(other) > 4 or other == name]
    if (near := nearest_name(name, [*usages, *others])) is None:
        return ""
    return _EXPLANATIONS.get(near) or f"did you mean `{usages[meant.get(near, near)]}`?"
