"""A whole run of two chains on two cores, at beta 5 and m = 0.05. Arguments: [SIDE [METHOD [STEPS]]]."""

import resource
import sys
import tempfile
import time

import schwinger


def main(side=512, method="auto", steps=60):
    keys = {"lattice": side, "beta": 5, "mass": 0.05, "staggered_fields": 1, "steps": steps, "save_every": steps}
    keys |= {"seed": 1, "proposal": {"method": method}, "determinant": {"method": "exact"}}
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        (ensemble,) = schwinger.run(keys, out=folder, jobs=2).values()
        workers, chains = resource.getrusage(resource.RUSAGE_CHILDREN), ensemble.stored.chains
        result, sampling = ensemble.estimate("plaquette"), sum(chain.sampling_seconds for chain in chains)
        print(f"method {chains[0].notes['method']}, acceptance {ensemble.acceptance:.0%}")
    warm_up = workers.ru_utime + workers.ru_stime - sampling
    print(f"each chain: {warm_up / 2:.0f} processor seconds of warm-up, {sampling / 2:.0f} of sampling")
    print(f"{time.monotonic() - began:.0f} seconds in all")
    print(f"at most {workers.ru_maxrss / 1024:.0f} MB each")  # Linux counts kilobytes
    print(f"plaquette {result.mean} ± {result.error}, tau_int {result.tau_int}, problems: {result.problems}")


if __name__ == "__main__":
    main(*sys.argv[1:])
