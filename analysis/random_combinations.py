"""Every observable against the dense twin, for random combinations of action, sampler, plug-in, view and option.

    python -m analysis.random_combinations FOLDER [--count 150] [--only 3 17] [--fill] [--effort 1] [--worst 25]

FOLDER keeps each combination's run (`N/run`) and the twin's sums (`N/twin.npz`), so a second call only measures and
compares. Delete either to have it made again. Every comparison is also written to `N/rows.json`. The exit code is 1 if
a target is missed.
"""

import argparse
import json
import math
import sys
import time
import traceback
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import schwinger
from analysis import dense_twin as twin
from schwinger.observables.catalogue import FAMILIES, Name, parse
from schwinger.results.ensemble import measure_together

LARGEST_RMS_PULL = 1.15
LARGEST_PULL = 4.5
LEAST_RELIABLE_SHARE = 0.8

COUNT_KEYS = {"staggered": "staggered_fields", "wilson": "wilson_flavours", "overlap": "overlap_flavours"}
SMALL_LATTICES = [(4, 4), (4, 4), (6, 4), (4, 6), (8, 2), (12, 2)]
LATTICES = [*SMALL_LATTICES, (6, 6), (8, 4), (8, 4), (8, 4), (4, 8), (2, 8), (16, 2)]
ESTIMATORS = ["order_statistic", "penalty", "pseudofermion", "kentucky", "noisy_estimate"]


# Plug-ins. The actions take one field or a stack, so that the twin can use them too.


def rectangles_and_lines(links, settings):
    angles, lines = twin.curl(links), links[..., 0, :, :].sum(axis=-2)
    return -0.2 * np.cos(angles + np.roll(angles, 1, -1)).sum(axis=(-2, -1)) - 0.3 * np.cos(lines).sum(axis=-1)


def reads_beta(links, settings):
    return -0.1 * settings.beta * np.cos(2 * twin.curl(links)).sum(axis=(-2, -1))


def odd_in_charge(links, settings):
    return 0.6 * twin.charge(links) - 0.2 * np.cos(twin.curl(links)).sum(axis=(-2, -1))


def noisy_estimate(links, settings, rng):
    """The fermion action with noise, and with a bias that only the audit removes."""
    smearing = settings.smearing.steps, settings.smearing.rho
    is_wilson = settings.wilson_flavours is not None
    operator = partial(schwinger.Wilson, twisted_mass=settings.twisted_mass) if is_wilson else schwinger.Staggered
    log_det = np.mean([schwinger.log_det(links, operator(mass, smearing=smearing)) for mass in settings.masses])
    return -settings.count * log_det + rng.normal(scale=0.4) + 0.1 * np.cos(twin.curl(links)).sum()


def heat_bath(links, settings, rng):
    """Draws every other link of one direction from the gauge action, given the rest."""
    mu, parity = rng.integers(2, size=2)
    phases = np.exp(1j * (1 - 2 * mu) * twin.curl(links))
    staples = phases + np.roll(phases, 1, 1 - mu).conj()  # turning a link by a gives Σ cos p = Re exp(ia) staples
    chosen = np.indices(staples.shape)[1 - mu] % 2 == parity
    pull = settings.beta * staples[chosen]
    turns = rng.vonmises(-np.angle(pull), np.abs(pull))
    links[mu][chosen] += turns
    return links, float((pull * (1 - np.exp(1j * turns))).real.sum())


ACTIONS = {function.__name__: function for function in (rectangles_and_lines, reads_beta, odd_in_charge)}
PLUGINS = ACTIONS | {"noisy_estimate": noisy_estimate, "heat_bath": heat_bath}


# Combinations


class Combination(NamedTuple):
    number: int
    keys: dict
    """Of the run file."""
    at: dict
    valence: dict
    units: str
    choices: dict
    """Such options as `momentum` and `sector`."""

    def __str__(self):
        view = {"at": self.at, "valence": self.valence, "units": self.units == "g" and "g"}
        keys = self.keys | {key: value for key, value in view.items() if value} | self.choices
        return f"#{self.number} " + ", ".join(f"{key} {value}" for key, value in keys.items() if key != "seed")

    @property
    def theory(self):
        """What the view stands for. Keys that it does not name keep their values."""
        keys = self.keys | self.at
        sea = _fermions(keys)
        changes = {
            name: self.valence[key] for key, name in (("operator", "kind"), ("mass", "mass")) if key in self.valence
        }
        valence = replace(
            sea, **changes, smearing=(self.valence.get("smearing.steps", sea.smearing[0]), sea.smearing[1])
        )
        valence = valence if valence.kind == "wilson" else replace(valence, twisted_mass=0)
        action = ACTIONS.get(keys.get("fermion_action"))
        action = action and partial(action, settings=SimpleNamespace(beta=keys["beta"]))
        option = next((pair for pair in self.choices.items() if pair[0] != "sector"), None)
        return twin.Theory(tuple(keys["lattice"]), keys["beta"], sea, valence, action, option)

    @property
    def is_heavy(self):
        """Whether m min(T, L) ≥ 1 for the lightest bare mass that is sampled, reweighted to or measured with."""
        theory = self.theory
        lightest = min(each.masses[0] for each in (_fermions(self.keys), theory.sea, theory.valence))
        return lightest * min(theory.shape) >= 1


def _fermions(keys):
    kind = next(kind for kind, key in COUNT_KEYS.items() if key in keys)
    extras = {key: keys.get(key, 0) for key in ("mass_splitting", "twisted_mass")}
    smearing = keys.get("smearing.steps", 0), keys.get("smearing.rho", 0.25)
    return twin.Fermions(kind, keys["mass"], keys[COUNT_KEYS[kind]], smearing=smearing, **extras)


class Dice:
    def __init__(self, number):
        self._rng = np.random.default_rng([0, number])

    def chance(self, probability):
        return self._rng.random() < probability

    def pick(self, *options):
        return options[self._rng.integers(len(options))]

    def between(self, low, high):
        """Uniform in the logarithm."""
        return float(f"{np.exp(self._rng.uniform(np.log(low), np.log(high))):.3g}")


def _draw_mass(dice, kind, shape, is_heavy):
    """The lighter one, if they are split."""
    if is_heavy:
        return dice.between(1.15 / min(shape), 2 / min(shape))
    if kind == "wilson":
        return round(dice.between(0.2, 0.7) - 0.55, 3)
    return dice.between(0.004, 0.2)


def _draw_action(dice, is_heavy):
    action = dice.pick(*ACTIONS) if dice.chance(0.15) else None
    kind = "wilson" if action else dice.pick("staggered", "staggered", "wilson", "wilson", "overlap")
    shape = dice.pick(*(SMALL_LATTICES if kind == "overlap" else LATTICES))
    counts = {
        "staggered": (0, 0.5, 0.5, 1, 1, 1, 1.5, 2),
        "wilson": (0, 1, 1, 2, 2, 2, 2, 3, 4),
        "overlap": (0, 1, 1, 2, 2),
    }
    count = dice.pick(1, 1, 2) if action else dice.pick(*counts[kind])
    keys = {"lattice": list(shape), "beta": dice.between(0.7, 4), COUNT_KEYS[kind]: count}
    keys["mass"] = _draw_mass(dice, kind, shape, is_heavy)
    if action:
        keys["fermion_action"] = action
        keys["mass"] = -dice.between(0.1, 0.6) if dice.chance(0.6) else keys["mass"]
    is_paired = kind != "wilson" or count % 2 == 0
    if is_paired and dice.chance(0.3):
        keys["mass_splitting"] = dice.pick(0.04, 0.1, 0.3)
        keys["mass"] = round(keys["mass"] + keys["mass_splitting"] / 2, 6)
    if is_paired and kind == "wilson" and dice.chance(0.3):
        keys["twisted_mass"] = dice.between(0.02, 0.3)
    if dice.chance(0.35):
        keys |= {"smearing.steps": dice.pick(1, 1, 2), "smearing.rho": dice.pick(0.15, 0.25)}
    return keys


def _draw_sampler(dice, action):
    sea = _fermions(action)
    has_force = sea.kind != "overlap" and "fermion_action" not in action
    method = dice.pick("auto", "auto", "direct", "local", "heat_bath", *["hmc"] * has_force)
    keys = {"proposal.method": method, "determinant.method": "exact"}
    if method == "local":
        keys["proposal.sweeps"] = dice.pick(5, 20)
    if method in ("local", "direct") and dice.chance(0.2):
        keys["proposal.guide"] = False
    if has_force and sea.count and method != "hmc" and dice.chance(0.6):
        has_pseudofermions = sea.count / len(sea.masses) % (2 if sea.kind == "wilson" else 1) == 0
        estimators = [name for name in ESTIMATORS if name != "pseudofermion"] + [
            "pseudofermion"
        ] * 3 * has_pseudofermions
        keys |= {"determinant.method": dice.pick(*estimators), "determinant.samples": dice.pick(4, 8, 20)}
        if dice.chance(0.3):
            keys["determinant.noise_reduction"] = False
    if dice.chance(0.25):
        keys["flatten_charge"] = dice.pick(1, 2)
    # Steps in each of two chains. A heat bath step renews only a quarter of the links.
    is_cheap = keys["determinant.method"] == "exact" and method != "hmc" and sea.kind != "overlap"
    steps = (3000 if is_cheap else 2000) * (2 if method == "heat_bath" else 1)
    return keys | {"steps": steps, "save_every": dice.pick(1, 1, 2, 5) * (2 if method == "heat_bath" else 1)}


def _draw_view(dice, keys, is_heavy):
    sea, at, valence = _fermions(keys), {}, {}
    has_plugin = "fermion_action" in keys
    if dice.chance(0.3):
        at["theta"] = dice.pick(0.4, 0.8, 1.5, -1.0, 2.5)
    if dice.chance(0.3 if has_plugin else 0.15):
        at["beta"] = round(keys["beta"] * dice.pick(0.92, 1.08), 3)
    if not has_plugin and dice.chance(0.15):
        scale = 0.3 if sea.kind == "wilson" and not is_heavy else sea.masses[0]
        at["mass"] = round(sea.mass + scale * dice.pick(-0.12, 0.25), 6)
    if not has_plugin and dice.chance(0.12):
        is_paired = sea.mass_splitting or sea.twisted_mass
        step = {"staggered": 0.25, "overlap": 0.5, "wilson": 2 if is_paired else 1}[sea.kind]
        at[COUNT_KEYS[sea.kind]] = sea.count + (dice.pick(-step, step) if sea.count else step)
    if dice.chance(0.25):
        is_small = tuple(keys["lattice"]) in SMALL_LATTICES
        kind = dice.pick("staggered", "wilson", *["overlap"] * is_small)
        mass = _draw_mass(dice, kind, keys["lattice"], is_heavy) + sea.mass_splitting / 2
        valence = ({} if kind == sea.kind else {"operator": kind}) | {"mass": round(mass, 6)}
        if dice.chance(0.3):
            valence["smearing.steps"] = 3
    return at, valence, "g" if dice.chance(0.25) else "lattice"


def _draw_choices(dice, at):
    """θ goes with neither a flow nor a sector."""
    options = {"momentum": 1, "axis": "x", "probe_charge": dice.pick(0.5, 0.3, 2)}
    options |= {} if "theta" in at else {"flow": dice.pick(0.1, 0.5)}
    name = dice.pick(*options)
    choices = {name: options[name]} if dice.chance(0.35) else {}
    return choices | ({"sector": dice.pick(0, 0, 1)} if dice.chance(0.12) and "theta" not in at else {})


def combination(number):
    dice = Dice(number)
    is_heavy = dice.chance(0.55)
    keys = _draw_action(dice, is_heavy)
    keys |= _draw_sampler(dice, keys) | {"seed": number}
    keys["steps"] *= 2 if is_heavy else 1  # these must mostly be reliable, and their far slices are noisy
    at, valence, units = _draw_view(dice, keys, is_heavy)
    choices = _draw_choices(dice, at)
    if dice.chance(0.25):  # the pilot then chooses a regulator, a flattening and the estimators
        keys["measure"] = ["condensate", dice.pick("plaquette", "charge_squared")]
    return Combination(number, keys, at, valence, units, choices)


# Runs and truths on disk


def twin_draws(theory, effort):
    """About three processor seconds' worth at the effort 1."""

    def microseconds(fermions):
        size = math.prod(theory.shape) * (1 if fermions.kind == "staggered" else 2)
        return size**2 * (0.3 if fermions.kind == "overlap" else 0.03 * len(fermions.masses))

    is_flat = theory.action or not theory.sea.count  # then nearly every draw is measured
    measuring = 40 + microseconds(theory.valence) * (2 if theory.valence.kind == "overlap" else 6)
    measuring *= (2 if theory.option else 1) * (3 if max(theory.shape) >= 12 else 1)
    return effort * 3e6 / (15 + (0.7 * measuring if is_flat else microseconds(theory.sea) + 0.4 * measuring))


def fill(chosen, folder, effort=1.0):
    """Make the run and the twin's sums, unless the folder has them. Returns the processor seconds that each took."""
    folder.mkdir(parents=True, exist_ok=True)
    label, finished, seconds = folder / "combination.txt", folder / "run" / "finished", Counter()
    if label.exists() and label.read_text() != str(chosen):
        raise SystemExit(f"{folder} holds another combination; delete it")
    label.write_text(str(chosen))
    if not (folder / "twin.npz").exists():
        start, theory = time.process_time(), chosen.theory
        sums = twin.simulate(theory, twin_draws(theory, effort), np.random.default_rng([1, chosen.number]))
        np.savez(folder / "partial.npz", **sums)
        (folder / "partial.npz").replace(folder / "twin.npz")
        seconds["twin"] = time.process_time() - start
    if not finished.exists():
        start = time.process_time()
        schwinger.run(chosen.keys, folder / "run", jobs=1, plugins=PLUGINS)
        finished.touch()
        seconds["run"] = time.process_time() - start
    return seconds


# Comparing


class Row(NamedTuple):
    """One result, or its imaginary part, beside the truth."""

    number: int
    family: str
    name: str
    is_heavy: bool
    has_options: bool
    mean: float | None
    error: float | None
    kinds: list[str]
    """Of its problems."""
    truth: twin.Truth

    @property
    def reliable(self):
        return not self.kinds

    @property
    def is_exact(self):
        return self.error is not None and self.error < twin.ROUNDING

    @property
    def pull(self):
        """None if there is nothing to compare. Exact numbers that differ by more than rounding have a huge pull."""
        if self.mean is None or self.error is None or math.isnan(self.truth.error):
            return None
        if self.truth.doubt and not self.is_exact:
            return None
        return (self.mean - self.truth.mean) / math.hypot(self.error, self.truth.error, twin.ROUNDING)

    def __str__(self):
        found, truth = f"{self.mean:.6g} ± {self.error:.2g}", f"{self.truth.mean:.6g} ± {self.truth.error:.2g}"
        return f"{self.pull:+.1f} {self.name} = {found}, twin {truth}"


class Findings(NamedTuple):
    rows: list[Row]
    refusals: list[str]
    """The families, or `view`, that the package said do not apply."""
    failures: list[str]
    """Crashes, and results that lack a part."""


def _members(ensemble, family, dice):
    """The usual members, and one with random arguments. The histogram's usual ones are all the charges seen."""
    names = ensemble.names([family.name])
    allowed = [argument.allowed(ensemble.extent(Name(family, ()))) for argument in family.arguments]
    if allowed and all(allowed) and family.name != "charge_histogram":
        names = [*names, f"{family.name}({','.join(str(dice.pick(*values)) for values in allowed)})"]
    return dict.fromkeys(names)


def _rows(chosen, means, name, result, has_options):
    family, arguments = parse(name).family.name, parse(name).arguments
    observable, window = twin.OBSERVABLES[family], result.details.get("fit_range")
    is_fit = (
        parse(name).is_a_mass
        or family == "decay_constant"
        or (observable.takes_window and len(arguments) < len(FAMILIES[family].arguments))
    )
    sources = list(result.details.get("sources", {}).values())
    parts = {name: (result.mean, result.error)}
    if (
        chosen.at.get("theta")
        and observable.is_odd(*arguments)
        and (result.reliable or "imaginary_mean" in result.details)
    ):
        parts[f"Im {name}"] = result.details["imaginary_mean"], result.details["imaginary_error"]
    for label, (mean, error) in parts.items():
        if is_fit and window is None:
            truth = twin.Truth(math.nan, math.nan, "no window")
        else:
            truth = twin.truth(means, family, arguments, window, label != name, chosen.units, sources)
        kinds = [str(getattr(fault.kind, "value", fault.kind)) for fault in result.faults]
        yield Row(chosen.number, family, label, chosen.is_heavy, has_options, mean, error, kinds, truth)


def compare(chosen, folder):
    """Ask a filled folder's run for every observable."""
    if missing := FAMILIES.keys() - twin.OBSERVABLES.keys():
        raise NotImplementedError(f"add {', '.join(sorted(missing))} to analysis/dense_twin.py")
    with np.load(folder / "twin.npz") as stored:
        sums, theta = dict(stored), chosen.at.get("theta", 0.0)
    found, dice = Findings([], [], []), Dice(chosen.number)
    ensemble = schwinger.load(folder / "run", jobs=1)["default"]
    try:
        ensemble = ensemble.viewed(chosen.at, chosen.valence, chosen.units)
    except schwinger.InputError as error:
        # Only under a plug-in action can the package be unable to reweight. Every other view here is a valid one.
        if "fermion_action" in chosen.keys and chosen.at:
            return Findings([], ["view"], [])
        return Findings([], [], [f"the view of {chosen}\n{error}"])

    def ask(view, means, families, has_options):
        names = []
        for name in [name for family in families for name in _members(view, family, dice)]:
            try:
                view.define(name)
                names.append(name)
            except schwinger.InputError:
                found.refusals.append(parse(name).family.name)
        for name in names:
            try:
                measure_together({view: names if name == names[0] else []})
                found.rows.extend(_rows(chosen, means, name, view.estimate(name), has_options))
            except Exception:
                found.failures.append(f"{name} of {chosen}\n{traceback.format_exc(limit=-3)}")

    ask(ensemble, twin.Means(replace(chosen.theory, option=None), sums, theta), FAMILIES.values(), has_options=False)
    if chosen.choices:  # then again, for the families that they change
        means = twin.Means(chosen.theory, sums, theta, sector := chosen.choices.get("sector"))
        changed = [each for each in FAMILIES.values() if sector is not None or means.for_family(each.name) is not means]
        ask(ensemble.viewed(**chosen.choices), means, changed, has_options=True)
    return found


# The report


def reliable_pulls(rows):
    """Of results with an error. The exact ones would only dilute them."""
    return np.array([row.pull for row in rows if row.reliable and not row.is_exact and row.pull is not None])


def wrong_results(rows):
    return [row for row in rows if row.reliable and abs(row.pull or 0) > LARGEST_PULL]


def rms(pulls):
    return math.sqrt(np.mean(pulls**2)) if len(pulls) else math.nan


def reliable_share(rows):
    return np.mean([row.reliable for row in rows]) if rows else math.nan


def _counted(items):
    return ", ".join(f"{item} {count}" for item, count in Counter(items).most_common()) or "none"


def _print_tables(rows, refusals):
    print(f"\n{'family':27} results refused  reliable: heavy light  compared    rms largest")
    for family in FAMILIES:
        own = [row for row in rows if row.family == family]
        heavy, light = (reliable_share([row for row in own if row.is_heavy == side]) for side in (True, False))
        pulls = reliable_pulls(own)
        print(
            f"{family:27} {len(own):7} {refusals.count(family):7} {heavy:16.0%} {light:5.0%} {len(pulls):9} "
            f"{rms(pulls):6.2f} {np.abs(pulls).max(initial=0):7.1f}"
        )
    by_kind = defaultdict(list)
    for row in rows:
        for kind in row.kinds:
            by_kind[kind].append(row)
    print(f"\n{'problem':27}   heavy   light  its only problem: heavy light  rms pull there")
    for kind, own in sorted(by_kind.items(), key=lambda item: -len(item[1])):
        alone = [row for row in own if len(row.kinds) == 1]
        heavy, heavy_alone = (sum(row.is_heavy for row in some) for some in (own, alone))
        pulls = np.array([row.pull for row in alone if row.pull is not None and not row.is_exact])
        print(
            f"{kind:27} {heavy:7} {len(own) - heavy:7} {heavy_alone:24} {len(alone) - heavy_alone:5} {rms(pulls):15.2f}"
        )


def report(found, worst):
    """Print the findings, and return whether they meet the targets."""
    rows, pulls = found.rows, reliable_pulls(found.rows)
    _print_tables(rows, found.refusals)
    ranked = sorted((row for row in rows if row.reliable and row.pull), key=lambda row: -abs(row.pull))
    print("\nThe combinations with the worst reliable results:")
    for number in list(dict.fromkeys(row.number for row in ranked))[:worst]:
        own = [row for row in ranked if row.number == number]
        print(combination(number), *[own[0], *wrong_results(own[1:4])], sep="\n    ")
    print(*found.failures, sep="\n")

    reliable = [row for row in rows if row.reliable]
    heavy, with_options = ([row for row in rows if row.is_heavy and row.has_options == side] for side in (False, True))
    exact, wrong = [row for row in reliable if row.is_exact], wrong_results(rows)
    ratios = [row.truth.error / row.error for row in reliable if row.pull is not None and not row.is_exact]
    print(f"{len(rows)} results, {len(reliable)} reliable, {len(found.failures)} failures")
    print(
        f"Refused: {found.refusals.count('view')} views, and {sum(name != 'view' for name in found.refusals)} results"
    )
    print("Reliable, but the twin is in doubt:", _counted(row.truth.doubt for row in reliable if row.pull is None))
    print(f"The twin's error over the result's: median {np.median(ratios or [math.nan]):.2f}")
    print(f"Exact results: {len(exact)}, of which {len(wrong_results(exact))} differ")
    print(f"Rms pull of {len(pulls)} reliable results: {rms(pulls):.3f} (at most {LARGEST_RMS_PULL})")
    print(
        f"Largest pull: {np.abs(pulls).max(initial=0):.1f} (at most {LARGEST_PULL}); {len(wrong)} results are past it"
    )
    share = reliable_share(heavy)
    print(f"Reliable where m min(T, L) ≥ 1: {share:.1%} of {len(heavy)} (at least {LEAST_RELIABLE_SHARE:.0%})")
    print(f"The same under options, such as a rare sector: {reliable_share(with_options):.1%} of {len(with_options)}")
    return not (found.failures or wrong or rms(pulls) > LARGEST_RMS_PULL or share < LEAST_RELIABLE_SHARE)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=150, help="how many combinations")
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the combinations, in place of --count")
    parser.add_argument("--fill", action="store_true", help="make the runs and the twin's sums, and compare nothing")
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on the draws of twins not yet made")
    parser.add_argument("--worst", type=int, default=25, help="how many combinations to show")
    options = parser.parse_args()

    found, seconds = Findings([], [], []), Counter()
    for chosen in map(combination, options.only or range(options.count)):
        folder = options.folder / str(chosen.number)
        try:
            spent = fill(chosen, folder, options.effort)
        except Exception:
            found.failures.append(f"the run of {chosen}\n{traceback.format_exc(limit=-3)}")
            print(found.failures[-1], file=sys.stderr, flush=True)
            continue
        if not options.fill:
            start = time.process_time()
            own = compare(chosen, folder)
            (folder / "rows.json").write_text(json.dumps([row._asdict() | {"pull": row.pull} for row in own.rows]))
            for total, more in zip(found, own, strict=True):
                total.extend(more)
            spent["comparing"] = time.process_time() - start
        seconds += spent
        print(chosen, *(f"| {job} {value:.1f} s" for job, value in spent.items()), file=sys.stderr, flush=True)
    is_met = not found.failures if options.fill else report(found, options.worst)
    print("Processor seconds:", ", ".join(f"{job} {value:.0f}" for job, value in seconds.items()))
    return 0 if is_met else 1


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
