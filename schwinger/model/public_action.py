"""The action as users call it: made from the keys of a run file, and evaluated on arrays of fields."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice.action import Action as LatticeAction
from schwinger.lattice.gauge import as_links, gauge_action, gauge_force
from schwinger.model.physics import Physics
from schwinger.model.settings import Settings
from schwinger.runfile.keys import canonical
from schwinger.runfile.reading import read_run_file

_WHERE = "Action.from_keys"


@dataclass(frozen=True)
class Action:
    """S = beta Σ (1 - cos p) - Σ power · log |det D|, whose weight exp(-S) a run with the same keys samples.

    Make one with `from_keys`. Each method takes link angles of the shape (..., 2, T, L): one field, or a stack with any
    leading axes. All work is done in double precision, and the results for float32 fields are rounded to float32.

    Examples
    --------
    >>> action = schwinger.Action.from_keys(lattice=4, beta=3, wilson_flavours=2, kappa=0.2)
    >>> fields = np.zeros((5, 2, 4, 4), np.float32)
    >>> action.value(fields).shape, action.force(fields).dtype.name
    ((5,), 'float32')
    """

    _action: LatticeAction

    @classmethod
    def from_keys(cls, **keys: Any) -> Self:
        """The action that a run file would have.

        Parameters
        ----------
        **keys
            The keys of the physics, such as `lattice`, `beta`, `wilson_flavours` and `kappa`, with a dict for
            `smearing`. Keys of the sampling and plug-ins are refused.

        Examples
        --------
        >>> schwinger.Action.from_keys(lattice=[8, 4], beta=3, staggered_fields=1, mass=0.1).shape
        (2, 8, 4)
        """
        others = (Settings.model_fields.keys() - Physics.model_fields.keys()) | {"fermion_action", "variants", "scan"}
        if wrong := others & {canonical(key).partition(".")[0] for key in keys}:
            raise InputError(f"{_WHERE}: `{min(wrong)}` is not a key of a built-in action")
        # The limits on a stochastic determinant do not apply.
        (settings,) = read_run_file(keys | {"steps": 1, "determinant": {"method": "exact"}}, Settings).values()
        return cls(settings.action)

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of one field, (2, T, L)."""
        return (2, *self._action.shape)

    def value(self, fields: ArrayLike) -> np.ndarray:
        """S for each of the `fields`, in the shape of their leading axes. It has |det D|, and `sign` has the rest."""
        given, stack = self._checked(fields)
        values = self._gauge_actions(stack) + self._action.signed_fermion_actions(stack)[0]
        return _like(given, values)

    def force(self, fields: ArrayLike) -> np.ndarray:
        """∂S/∂links, with no minus sign, in the shape of `fields`. Overlap fermions in the sea have none."""
        return self.value_and_force(fields)[1]

    def value_and_force(self, fields: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The pair of `value` and `force` for these `fields`, at the cost of the force alone."""
        given, stack = self._checked(fields)
        values, forces = self._gauge_actions(stack), np.empty(stack.shape)
        for number, links in enumerate(stack):
            forces[number] = gauge_force(links, self._action.beta)
            for dirac, power in self._action.sea:
                factor = dirac.factor(links)
                values[number] -= power * factor.log_det
                forces[number] -= power * factor.gradient()
        return _like(given, values), _like(given, forces)

    def sign(self, fields: ArrayLike) -> np.ndarray:
        """±1 for each of the `fields`, such that the weight is sign · exp(-S).

        Only an odd power of a Wilson determinant can be negative.
        """
        given, stack = self._checked(fields)
        return _like(given, self._action.signed_fermion_actions(stack)[1])

    def _gauge_actions(self, stack: np.ndarray) -> np.ndarray:
        return np.array([gauge_action(links, self._action.beta) for links in stack])

    def _checked(self, fields: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The caller's array, and its fields as one stack in double precision."""
        given = np.asarray(fields)
        if given.shape[-3:] != self.shape:
            raise InputError("fields must have the shape (..., {}, {}, {}), not {}".format(*self.shape, given.shape))
        return given, np.reshape([as_links(links) for links in given.reshape(-1, *self.shape)], (-1, *self.shape))


def _like(given: np.ndarray, results: np.ndarray) -> np.ndarray:
    """The results for a stack, with the leading axes and the precision of the caller's fields."""
    shape = given.shape[:-3] + results.shape[1:]
    return results.reshape(shape).astype(np.float32 if given.dtype == np.float32 else np.float64)[()]
