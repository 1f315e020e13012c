"""The SU(3) plaquette at beta = 6.0 on 16⁴, against Boyd et al. (hep-lat/9602007). Exits with 1 if they differ."""

import argparse
import math

import numpy as np

from schwinger.measurement.guards import estimate
from schwinger.report.numbers import with_error
from schwinger.su3.chain import HeatBathChain, Settings

PUBLISHED, PUBLISHED_ERROR = 0.593678, 0.000024

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--updates", type=int, default=400)
settings = Settings(lattice=16, beta=6.0, steps=parser.parse_args().updates, updates=1, warmup=100)

chain = HeatBathChain(settings, 0, np.random.default_rng(1))
while not chain.warm:
    chain.warm_up()
result = estimate([np.array([chain.step().history["plaquette"] for _ in range(settings.steps)])])

print(f"measured  {with_error(result.mean, result.error)}", *result.problems, sep="\n")
print(f"published {with_error(PUBLISHED, PUBLISHED_ERROR)}")
pull = (result.mean - PUBLISHED) / math.hypot(result.error or math.nan, PUBLISHED_ERROR)
print(f"they are {pull:+.1f} errors apart; tau_int is {result.tau_int} updates")
raise SystemExit(0 if abs(pull) < 3 else 1)
