"""The bare mass at which the PCAC mass of two thin Wilson flavours vanishes, against the published one."""

import argparse
import tempfile

import numpy as np

import schwinger

# Christian, Jansen, Nagai and Pollakowski, Nucl. Phys. B 739 (2006), as quoted in Fabian2598/SchwingerModel.
PUBLISHED = {3: -0.1351, 4: -0.1033, 5: -0.0840}
MASSES = {3: [-0.12, -0.10, -0.08], 4: [-0.09, -0.07, -0.05], 5: [-0.07, -0.05, -0.03]}
TOLERANCE = 0.003


def pcac_masses(beta, steps):
    run = {
        "lattice": [32, 32],
        "beta": beta,
        "wilson_flavours": 2,
        "steps": steps,
        "save_every": 5,
        "chains": 1,
        "seed": 1,
        "proposal": {"method": "direct"},
        "determinant": {"method": "exact"},
    }
    for mass in MASSES[beta]:
        with tempfile.TemporaryDirectory() as folder:
            (ensemble,) = schwinger.run(run | {"mass": mass}, f"{folder}/run", jobs=1).values()
            result = ensemble.result("pcac_mass")
            print(f"  m = {mass}: pcac_mass {result.mean:.5f} ± {result.error:.5f}", *result.problems, flush=True)
            yield result.mean, result.error


def zero_of_a_line(masses, means, errors):
    (slope, intercept), covariance = np.polyfit(masses, means, 1, w=1 / errors, cov="unscaled")
    gradient = np.array([intercept / slope**2, -1 / slope])
    return -intercept / slope, np.sqrt(gradient @ covariance @ gradient)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps, misses = parser.parse_args().steps, 0
    for beta, published in PUBLISHED.items():
        zero, error = zero_of_a_line(MASSES[beta], *np.transpose(list(pcac_masses(beta, steps))))
        print(f"beta {beta}: m_crit = {zero:.4f} ± {error:.4f}, published {published}", flush=True)
        misses += abs(zero - published) > TOLERANCE
    raise SystemExit(f"{misses} differ by more than {TOLERANCE}" if misses else 0)


if __name__ == "__main__":
    main()
