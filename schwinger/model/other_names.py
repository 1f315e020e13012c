"""What people may call a key of the action, and what to give for it here."""

from collections.abc import Sequence

from schwinger.wording import TEMPERATURE, nearest_name

EXPLANATIONS = {
    other: explanation
    for others, explanation in {
        ("temperature", "temp"): TEMPERATURE,
        ("g", "coupling", "gauge_coupling"): "the coupling is set by `beta`, which is 1 / (a g)² for the spacing a",
        ("a", "spacing", "lattice_spacing"): "the spacing a is set by `beta`, which is 1 / (a g)² for the coupling g",
        ("m", "quark_mass", "fermion_mass", "bare_mass"): "give `mass` in lattice units, or `mass_over_g`",
        ("size", "volume", "nt", "nx"): "`lattice: [T, L]` gives the numbers of sites in time and in space",
    }.items()
    for other in others
}


def why_unchangeable(key: str, of_action: Sequence[str], option: str) -> str:
    """For a key that `option` does not take. `--at` and `--valence` each take one key besides those of the action."""
    if option == "--valence":
        keys = ["operator", *(each for each in of_action if each not in ("beta", "box"))]
    else:
        keys = ["theta"] * (option == "--at") + list(of_action)
    if key in EXPLANATIONS:
        hint = f"{EXPLANATIONS[key]}. The"
    else:
        hint = f"did you mean `{near}`? The" if (near := nearest_name(key, keys)) else "the"
    return f"{option}: `{key:.60}` cannot be changed; {hint} keys are {', '.join(keys)}"
