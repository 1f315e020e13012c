#!/usr/bin/env bash
# Installs the lowest version of each dependency that pyproject.toml allows in a scratch venv, and runs a short job there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH

"${PYTHON:-python3}" -m venv venv
PATH=$folder/venv/bin:$PATH
python - "$root/pyproject.toml" >lowest.txt <<'END'
import sys, tomllib

project = tomllib.load(open(sys.argv[1], "rb"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["slurm"]:
    print(requirement.replace(">=", "==").partition(",")[0])
END
pip install --quiet --constraint lowest.txt "$root[slurm]" pytest hypothesis

cat >run.yaml <<'END'
{lattice: 8, beta: 2, mass: 0.2, staggered_fields: 1, steps: 200, seed: 1, proposal: {method: direct},
 variants: {exact: {determinant: {method: exact}}, noisy: {}, wilson: {wilson_flavours: 2, determinant: {method: exact}}}}
END
for command in run import export "su3 inspect"; do schwinger $command --help >/dev/null; done
schwinger run run.yaml --out out --jobs 1
schwinger status out
schwinger measure out -o condensate -o pion_mass --json >/dev/null
schwinger dos out/exact >/dev/null
schwinger report out
schwinger export out --format csv --format pyerrors --format npy --format hdf5
schwinger import out/export/exact.fields.h5 --dataset links --order n,mu,t,x --beta 2 --mass 0.2 --staggered-fields 1
cd "$root"
python -m pytest -q -p no:cacheprovider tests/runner/test_cluster.py tests/runner/test_folders.py tests/test_jit.py
echo "The lowest versions work:" $(cat "$folder/lowest.txt")
