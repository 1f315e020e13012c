import numpy as np
import pytest

from schwinger.su3.field import wilson_force
from schwinger.su3.flow import wilson_flow
from schwinger.su3.identities import check_action, identity_terms
from tests.su3 import twins


def terms(fields, beta):
    return [np.array([identity_terms(links, wilson_force(links, beta)) for links in fields])]


@pytest.mark.parametrize(
    ("lattice", "count"), [((4, 4, 4, 4), 60), ((6, 6, 6, 6), 12), ((4, 2, 4, 6), 120), ((12,) * 4, 1)]
)
def test_the_check_passes_and_fails_when_beta_is_off_by_five_percent(lattice, count):
    """Each case has enough links to put 5 % several errors past the change that fails the check half the time."""
    fields = list(twins.thermal_fields(lattice, 6.0, count, seed=1))
    right, _ = check_action(terms(fields, 6.0))
    assert right.passed
    assert right.detectable["scale"] < 0.03
    for beta in (5.7, 6.3):
        wrong, scale = check_action(terms(fields, beta))
        assert not wrong.passed
        assert beta * scale == pytest.approx(6.0, rel=0.02)


def test_no_beta_fits_fields_of_another_action():
    fields = [wilson_flow(links, 0.02) for links in twins.thermal_fields((4, 4, 4, 4), 5.7, 60, seed=2)]
    assert not check_action(terms(fields, check_action(terms(fields, 1.0))[1]))[0].passed


def test_copies_of_a_field_add_no_certainty():
    once = terms(twins.thermal_fields((4, 4, 4, 4), 6.0, 1, seed=3), 6.0)
    assert check_action([np.repeat(once[0], 50, axis=0)])[0].p_value == check_action(once)[0].p_value
