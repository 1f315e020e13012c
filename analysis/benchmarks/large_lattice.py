"""A whole run on a large lattice at beta 5 and m = 0.05, in one process. Arguments: [SIDE [METHOD [STEPS]]]."""

import resource
import sys
import tempfile

import schwinger
from schwinger.jit import processor_seconds


def main(side=512, method="auto", steps=80):
    keys = {"lattice": side, "beta": 5, "mass": 0.05, "staggered_fields": 1, "steps": steps, "save_every": steps}
    keys |= {"seed": 1, "proposal": {"method": method}, "determinant": {"method": "exact"}}
    start = processor_seconds()
    with tempfile.TemporaryDirectory() as folder:
        (ensemble,) = schwinger.run(keys, out=folder, jobs=1).values()
        in_all, chains = processor_seconds() - start, ensemble.stored.chains
        result, sampling = ensemble.estimate("plaquette"), sum(chain.sampling_seconds for chain in chains)
        print(f"method {chains[0].notes['method']}, acceptance {ensemble.acceptance:.0%}")
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes
    print(f"each of two chains: {(in_all - sampling) / 2:.0f} s of warm-up, {sampling / 2:.0f} s of sampling")
    print(
        f"at most {megabytes:.0f} MB; plaquette {result.mean} ± {result.error}, {result.tau_int=}, {result.problems=}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
