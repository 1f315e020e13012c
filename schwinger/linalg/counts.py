"""A tally of the work that this process has done: a measure of cost that does not depend on the machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(slots=True)
class Counts:
    """The numbers only rise, so the cost of a job is their difference before and after it."""

    determinants: int = 0
    """Factorisations of one Dirac operator on one field. An exact force needs one too."""
    forces: int = 0
    """Gradients of one operator's action on one field, exact or from pseudofermions."""
    applications: int = 0
    """Products of D†D, or of its even block, with one vector. A product with D alone is half of one."""

    def add_hops(self, hops: int) -> None:
        """Count products of D with one vector. An odd one is rounded up."""
        self.applications += (hops + 1) // 2

    @contextmanager
    def as_part_of_one_determinant(self) -> Iterator[None]:
        """Leave out the factorisations that only serve to build another operator, which counts its own."""
        before = self.determinants
        try:
            yield
        finally:
            self.determinants = before


COUNTS = Counts()
