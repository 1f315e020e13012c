from schwinger import Staggered
from schwinger.determinants.estimator import Exact
from schwinger.lattice.action import Action, Fermion
from schwinger.sampling.step import Target


def staggered(shape, beta, mass, fields):
    action = Action(shape, beta, (Fermion(Staggered(mass), fields),))
    return Target(action, Exact(action))
