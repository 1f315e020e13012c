"""A stored ensemble of the Schwinger model: its histories, fields and estimates."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice.operator import Dirac
from schwinger.measurement.common_steps import combinable
from schwinger.measurement.pipeline import Pipeline
from schwinger.measurement.steps import Fields, Steps
from schwinger.measurement.views import Choices, Keys, Point, View
from schwinger.measurement.weights import Factor
from schwinger.model.settings import Settings
from schwinger.observables.catalogue import FAMILIES, Extent, Name, parse
from schwinger.observables.definitions import extent
from schwinger.observables.forms import Derived, FieldFunction, Measured
from schwinger.observables.recorded import loop_names
from schwinger.results.sharpening import Sharpening, parts_of
from schwinger.runner.measuring import Progress
from schwinger.statistics.estimate import Estimate, Estimates, NamedEstimates
from schwinger.statistics.gamma import load_pyerrors
from schwinger.store.reading import StoredEnsemble

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pyerrors import Corr, Obs

Observable = str | Callable[[np.ndarray], ArrayLike]


class Ensemble:
    """The stored chains of one set of keys, and all that can be measured on them. `run` and `load` make these.

    An observable is a name from `schwinger measure --list`, or a function of one field's `links[mu, t, x]`. What the
    chains recorded is known at every step, and anything else at the steps whose fields were saved.

    Attributes
    ----------
    name
        Such as "default" or "mass=0.1".
    settings
        The keys that the chains ran with, such as `settings.beta`, whatever the `view`.
    discard
        The number of steps at the start of each chain that are left out of everything.

    Examples
    --------
    >>> ensemble = schwinger.load("results/fast")["default"]
    >>> loop = ensemble.estimate("wilson_loop(2,2)")
    >>> ensemble.plot("wilson_loop").savefig("loops.pdf")
    """

    def __init__(
        self, stored: StoredEnsemble, discard: int = 0, jobs: int | None = None, progress: Progress | None = None
    ) -> None:
        self.stored, self.name, self.discard = stored, stored.name, discard
        self.settings = Settings.model_validate(stored.settings)
        self._steps = Steps(stored, discard, jobs, progress)
        self.pipeline = Pipeline(self._steps, self.settings, View())
        self.sharpening = Sharpening()

    def __repr__(self) -> str:
        return f"<Ensemble {self.name!r}: {self.steps} steps in {len(self.stored.chains)} chains>"

    def _repr_html_(self) -> str:
        from schwinger.report.notebook import ensemble_html

        return ensemble_html(self)

    @property
    def view(self) -> View:
        """The options that `viewed` has set."""
        return self.pipeline.view

    def viewed(
        self,
        at: Keys | None = None,
        valence: Keys | Dirac | None = None,
        units: str | None = None,
        plain: bool | None = None,
        **choices: Unpack[Choices],
    ) -> Self:
        """The same fields, seen at other parameters, with other fermions, in other units or without improvements.

        What is not given stays as it is in this ensemble.

        Parameters
        ----------
        at
            Keys to reweight to, such as {"theta": 1.0} or {"mass": 0.02}.
        valence
            Other fermions to measure with, while the weights stay: an operator, or keys such as {"mass": 0.1}.
        units
            "g" for units of the coupling, or "lattice".
        plain
            True gives the bare weighted means, with no control variates and no sharpening.
        **choices
            `momentum=n` gives correlators at p = 2πn/L, and `axis="x"` along space. `sector=q` keeps the fields with
            |Q| = q. `probe_charge` is the charge of the loops, and `flow` a time of gradient flow, in lattice units.

        Returns
        -------
        Ensemble
            A new one. This one does not change.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> heavier = ensemble.viewed(at={"mass": 0.012}, units="g").estimate("condensate")
        >>> bare = ensemble.viewed(plain=True).estimate("plaquette")
        """
        own = self.view
        plain = own.plain if plain is None else plain
        keys = {**own.at, **(at or {})}
        view = replace(own, at=keys, valence=valence or own.valence, units=units or own.units, plain=plain)
        other = copy.copy(self)
        other.pipeline = self.pipeline.viewed(view.choosing(choices))
        return other

    @property
    def point(self) -> Point:
        """The physics that results refer to under this view: its `settings`, `theta` and measuring `operators`."""
        return self.pipeline.point

    @property
    def steps(self) -> int:
        """The number of steps in all chains together, without the discarded ones."""
        return sum(map(len, self._steps.all))

    @property
    def sampling_seconds(self) -> float:
        """The processor time that all chains took, without warm-up."""
        return sum(chain.sampling_seconds for chain in self.stored.chains)

    @property
    def acceptance(self) -> float | None:
        """The share of steps whose main proposal was accepted, or None if that was not recorded."""
        accepted = self._steps.recorded.get("accepted")
        return float(np.concatenate(accepted).mean()) if accepted else None

    @property
    def chosen_methods(self) -> list[str]:
        """What the chains' warm-up chose, if `proposal.method` is `auto`."""
        chosen = (chain.notes.get("method") for chain in self.stored.chains if self.settings.proposal.method == "auto")
        return list(dict.fromkeys(filter(None, chosen)))

    @property
    def is_weighted(self) -> bool:
        """Whether the steps count unequally, so that a mean of a history needs the `weights`."""
        return bool(self.pipeline.weights.factors)

    @property
    def is_audited(self) -> bool:
        """Whether the chains recorded the reweighting factors that remove a stochastic determinant's bias."""
        return Factor.AUDIT in self.pipeline.weights.factors

    @property
    def saved_steps(self) -> list[np.ndarray]:
        """For each chain, the steps whose fields were saved, as indices into its histories."""
        return self._steps.saved

    def histories(self, observable: Observable) -> list[np.ndarray]:
        """An observable's values along each chain, without weights and in lattice units.

        Parameters
        ----------
        observable
            A name or a function of the links, or a diagnostic that the chains recorded, such as "accepted". A function
            of means, such as a fitted mass, has no history.

        Returns
        -------
        list of arrays
            One for each chain, at its full length. `steps_of` tells which steps the rows belong to.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> first_chain, second_chain = ensemble.histories("charge")
        """
        if isinstance(observable, str) and self._is_recorded(observable):
            return self._steps.recorded[observable]
        if isinstance(observable, str) and parse(observable).is_family:
            members = zip(*map(self.histories, self.names(observable)), strict=True)
            return [np.column_stack(chain) for chain in members]
        return self.pipeline.values(self._measured(observable))

    def history(self, observable: Observable) -> np.ndarray:
        """The `histories` of an `observable` as one array (chains, steps), cut to the shortest chain.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> mean = np.average(ensemble.history("plaquette"), weights=ensemble.weights())
        """
        return _stack(self.histories(observable))

    def steps_of(self, observable: Observable) -> list[np.ndarray]:
        """For each chain, the evenly spaced numbers of the steps at which `histories` has this `observable`."""
        recorded = self._is_recorded(observable) or isinstance(self._measured(observable).source, str)
        return self._steps.numbers(self._steps.all if recorded else self._steps.saved)

    def step_weights(self) -> list[np.ndarray]:
        """Each chain's weights at all steps, with the mean modulus 1."""
        if self.pipeline.weights.sources() and sum(map(len, self.saved_steps)) < self.steps:
            raise InputError(f"{self.name}: these weights need the fields, so only saved_weights() has them")
        return self.pipeline.weights.normalised(on_saved=False)

    def weights(self) -> np.ndarray:
        """The same as (chains, steps), cut to the shortest chain. They are all 1 for a plain, exact chain."""
        return _stack(self.step_weights())

    def saved_weights(self) -> list[np.ndarray]:
        """Each chain's weights at its saved steps, in the order of `fields`."""
        return self.pipeline.weights.normalised(on_saved=True)

    def fields(self) -> Fields:
        """The saved fields, chain after chain, as a sequence that reads them from disk on demand.

        Each is an array of angles `links[mu, t, x]`. A mean over them needs the `saved_weights`.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> ensemble.fields()[0].shape
        (2, 16, 16)
        """
        return self._steps.fields()

    def on_fields(self, source: FieldFunction) -> list[np.ndarray]:
        """For each chain, the values of `source` at the saved steps. `histories` does this for a plain function."""
        return self._steps.on_fields(source)

    def result(self, name: str, raw: bool = False) -> Estimate:
        """As `estimate`, but for the `name` of a single number, so always one `Estimate`. `raw` is the same."""
        return (not raw and self.sharpening.result(self, parse(name))) or self.pipeline.named(parse(name), raw)

    def estimate(self, observable: Observable, raw: bool = False) -> Estimate | Estimates:
        """Measure an observable, and give its mean with an error and a verdict on that error.

        Parameters
        ----------
        observable
            A name such as "pion_mass" or "wilson_loop(4,2)". A family's name, such as "pion_correlator", stands for its
            usual members. Or a function that takes one field's `links[mu, t, x]` and returns a number or an array.
        raw
            True leaves out the audit's weights, and so shows the bias of a stochastic determinant.

        Returns
        -------
        Estimate or Estimates
            One result; or an array of them, for a family or a function that returns an array.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> loop = ensemble.estimate("wilson_loop(2,2)")
        >>> print(f"{loop.mean:.1f}")
        0.7
        >>> ensemble.estimate("static_potential").r.tolist()
        [1, 2, 3, 4, 5, 6, 7, 8]
        >>> own = ensemble.estimate(lambda links: np.cos(links[0].sum(axis=0)).mean())
        """
        if not isinstance(observable, str):
            return self.pipeline.of_function(observable, raw)
        if parse(observable).is_family:
            names = self.names(observable)
            letters = (argument.letter for argument in parse(observable).family.arguments)
            places = dict(zip(letters, np.transpose([parse(name).arguments for name in names]), strict=False))
            return Estimates([self.result(name, raw) for name in names], coordinates=places)
        return self.result(observable, raw)

    def obs(self, observable: Observable, raw: bool = False) -> "Obs | np.ndarray":
        """A result to calculate with. Arithmetic on it keeps the correlations with other results of these fields.

        Parameters
        ----------
        observable, raw
            As for `estimate`.

        Returns
        -------
        pyerrors.Obs, or an array of them
            It does not carry the verdict, so check `estimate(observable).reliable` too.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> ratio = ensemble.obs("wilson_loop(2,2)") / ensemble.obs("plaquette") ** 4
        >>> ratio.gamma_method()  # works out the error
        >>> mean, error = ratio.value, ratio.dvalue
        """

        def copied(result: Estimate) -> "Obs":
            if result.obs is None:
                raise InputError(f"{self.name}: {observable} has no error to propagate. {'. '.join(result.problems)}")
            return combinable(result.obs, self._steps)

        found = self.estimate(observable, raw)
        return copied(found) if isinstance(found, Estimate) else np.frompyfunc(copied, 1, 1)(found.entries)

    def correlator(self, channel: str) -> "Corr":
        """A whole correlator, for pyerrors' own effective masses and fits.

        Parameters
        ----------
        channel
            "pion", "eta", another meson, or "flux".

        Returns
        -------
        pyerrors.Corr
            At t = 0 to T - 1, with its errors worked out.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> ensemble.correlator("flux").T
        16
        """
        channels = [name.removesuffix("_correlator") for name, family in FAMILIES.items() if family.is_by_time_slice]
        if not isinstance(channel, str) or (stem := channel.removesuffix("_correlator")) not in channels:
            raise InputError(f"there is no channel {channel!r:.40}; there are {', '.join(channels)}")
        slices = range(self.extent(parse(name := f"{stem}_correlator")).time)
        correlator = load_pyerrors().Corr([self.obs(f"{name}({t})") for t in slices])
        correlator.gamma_method(S=2.0, tau_exp=0.0)
        return correlator

    def curve(self, name: str, key: str, values: Iterable[float]) -> Estimates:
        """One observable against a parameter, by reweighting the same fields to each value.

        Parameters
        ----------
        name
            The observable, which must be a single number.
        key
            "theta", or a key of the action such as "beta" or "mass".
        values
            The values of that key. Those far from the run's own give results that are not reliable.

        Returns
        -------
        Estimates
            One for each value. The values are an attribute, under the key's name.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> ensemble.curve("plaquette", "beta", [4.9, 5.0, 5.1]).beta.tolist()
        [4.9, 5.0, 5.1]
        """
        values = list(values)
        points = [self.viewed(at={key: value}) for value in values]
        measure_together(dict.fromkeys(points, (name,)))
        return Estimates([point.result(name) for point in points], coordinates={key: values})

    def plot(self, *names: str) -> "Figure":
        """Draw observables.

        A family such as "static_potential" is drawn against its distance, a fit such as "pion_mass" with the effective
        masses that it rests on, and any other number along the run.

        Parameters
        ----------
        *names
            The observables. With none, the default ones are drawn.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its `savefig` writes it to a file.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> ensemble.viewed(units="g").plot("static_potential").savefig("potential.pdf")
        """
        from schwinger.report.pictures import ensemble_figure

        return ensemble_figure(self, names)

    def names(self, names: Iterable[str] = ()) -> list[str]:
        """The list of single observables that these `names` stand for, or of the default ones if none is given.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> ensemble.names(["wilson_loop"])[:2]
        ['wilson_loop(1,1)', 'wilson_loop(2,2)']
        """
        asked = [names] if isinstance(names, str) else list(names)
        asked = asked or list(self.settings.measure)
        if not asked:
            asked = [*loop_names(self.settings.lattice), "charge_squared"]
            asked += ["charge_cumulant(4)", "vacuum_energy"] if self.view.has_theta else []
        members = (member for name in map(parse, asked) for member in name.members(self.extent(name)))
        return list(dict.fromkeys(map(str, members)))

    def extent(self, name: Name) -> Extent:
        """What limits the arguments of this `name`. For a correlator along x, `time` is the side in space."""
        return extent(self.view.options.for_name(name).shape(self.settings.lattice), self._largest_charge)

    def measure(self, names: Iterable[str] = ()) -> dict[str, Estimate]:
        """Measure several observables, as the command `schwinger measure` does.

        Parameters
        ----------
        names
            A list of names, in which a family stands for its usual members. The default is the run file's `measure`, or
            without that the square loops and `charge_squared`.

        Returns
        -------
        dict
            An `Estimate` for each name. It prints as a table.

        Examples
        --------
        >>> ensemble = schwinger.load("results/fast")["default"]
        >>> list(ensemble.measure(["plaquette", "charge_squared"]))
        ['plaquette', 'charge_squared']
        """
        measure_together({self: (names := self.names(names))})
        return NamedEstimates({name: self.result(name) for name in names})

    def define(self, name: str) -> Measured | Derived:
        """The recipe by which `name` is computed here. Nothing is measured, but an unfit name raises `InputError`."""
        return self.pipeline.define(parse(name))

    @cached_property
    def _largest_charge(self) -> int:
        return int(max((np.abs(chain).max(initial=0) for chain in self._steps.recorded.get("charge", ())), default=0))

    def _is_recorded(self, observable: Observable) -> bool:
        """Whether a recorded column is what the name means under this view."""
        is_changed = any(self.view.options) and str(observable).partition("(")[0] in FAMILIES
        return observable in self._steps.recorded and not is_changed

    def _measured(self, observable: Observable) -> Measured:
        definition = self.define(observable) if isinstance(observable, str) else Measured(FieldFunction(observable))
        if isinstance(definition, Derived):
            raise InputError(f"`{observable}` is a function of means, so it has no history; use estimate() or obs()")
        return definition


def measure_together(wanted: Mapping[Ensemble, Sequence[str]]) -> None:
    """A dense operator's eigenvectors serve every mass and observable, so these are measured in one pass."""
    sources, own = defaultdict[Steps, list[FieldFunction]](list), {}
    for ensemble, names in wanted.items():
        parts = [part for name in names for part in parts_of(ensemble.define(name))]
        own[ensemble] = [part.source for part in parts if isinstance(part.source, FieldFunction)]
        sources[ensemble._steps] += [
            each for each in [*ensemble.pipeline.weights.sources(), *own[ensemble]] if each.is_dense
        ]
    for steps, shared in sources.items():
        steps.measure_together(shared)
    for ensemble, functions in own.items():
        ensemble.pipeline.probes.prepare(functions)


def _stack(chains: list[np.ndarray]) -> np.ndarray:
    """Chains with nothing left after the discarded steps are left out."""
    chains = [chain for chain in chains if len(chain)]
    shortest = min(map(len, chains), default=0)
    return np.stack([chain[:shortest] for chain in chains]) if chains else np.empty((0, 0))
