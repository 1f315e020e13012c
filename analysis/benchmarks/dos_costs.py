"""What `dos` costs per field at the paper's point, beside the cost of an independent field from each proposal."""

import tempfile
import tracemalloc
from functools import partial

import numpy as np
from splu_unit import smooth_field, splu_unit
from timing import seconds_per_call

import schwinger
from schwinger.jit import processor_seconds
from schwinger.model.settings import Settings
from schwinger.results.densities.fields import LoopMeasurement
from schwinger.results.densities.results import Request, densities

PHYSICS = {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 2, "seed": 1}
DIRECT = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
SAMPLERS = {"direct": DIRECT | {"steps": 4000}, "hmc": {"proposal": {"method": "hmc"}, "steps": 300}}
OTHER_FERMIONS = {
    "smeared staggered": {"mass": 0.01, "staggered_fields": 2, "smearing": {"steps": 1}},
    "Wilson": {"mass": -0.03, "wilson_flavours": 2},
}


def peak_bytes(ensemble):
    tracemalloc.start()
    densities(Request.of(ensemble))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(folder):
    ensembles = {
        name: schwinger.run(PHYSICS | keys, out=f"{folder}/{number}", jobs=1)["default"]
        for number, (name, keys) in enumerate(SAMPLERS.items())
    }
    densities(Request.of(ensembles["hmc"]))  # imports and kernels
    request, start = Request.of(ensembles["direct"]), processor_seconds()
    result = densities(request)
    whole = (processor_seconds() - start) / result.fields
    unit = seconds_per_call({"splu": splu_unit((16, 16))})["splu"]
    print(
        f"dos, from reading {result.fields} fields to the results: {1e3 * whole:.2f} ms = {whole / unit:.1f} splu each"
    )

    print("\nOne independent field, by the slowest square loop, and the gain at which dos breaks even")
    for name, ensemble in ensembles.items():
        tau_int = max(ensemble.estimate(loop).tau_int for loop in request.named)
        step = ensemble.sampling_seconds / ensemble.steps
        cost, even = 2 * tau_int * step, (1 + whole / step) ** 0.5
        print(f"  {name:24}{1e3 * cost:8.2f} ms {cost / unit:7.1f} splu, tau_int {tau_int:.1f}, even at {even:.2f}")

    print("\nThe derivatives of one field alone, in splu of its own even block")
    fields = np.array(request.ensemble.fields()[:64])
    for name, keys in ({"staggered": PHYSICS} | OTHER_FERMIONS).items():
        action = Settings(**{"lattice": 16, "beta": 5} | keys, steps=1).action
        measure = partial(LoopMeasurement(action, sorted(request.loops)).on_stack, fields)
        seconds = seconds_per_call({"dos": measure, "splu": splu_unit((16, 16), action.sea[0].dirac)}, rounds=3)
        print(f"  16², {name:20}{seconds['dos'] / len(fields) / seconds['splu']:5.1f} splu")
    for size in (32, 64, 128):
        measurement = LoopMeasurement(Settings(**PHYSICS | {"lattice": size}, steps=1).action, sorted(request.loops))
        contestants = {"dos": partial(measurement, smooth_field((size, size))), "splu": splu_unit((size, size))}
        seconds = seconds_per_call(contestants, rounds=3)
        print(f"  {size:4}² {1e3 * seconds['dos']:8.2f} ms {seconds['dos'] / seconds['splu']:5.1f} splu")

    half = schwinger.run(PHYSICS | SAMPLERS["direct"] | {"steps": 2000}, out=f"{folder}/half", jobs=1)["default"]
    densities(Request.of(half))
    growth = (peak_bytes(request.ensemble) - peak_bytes(half)) / 4000
    row = request.measurements()[0](smooth_field((16, 16))).nbytes
    print(f"\nPeak memory grows by {growth:.0f} bytes a field, of which {row} are its slopes and identities")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
