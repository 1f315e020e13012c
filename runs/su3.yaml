# Pure gauge SU(3) in four dimensions, for the Wilson line correlator. See docs/reference/su3.md.
#   schwinger su3 run runs/su3.yaml
#   schwinger su3 correlator results/su3
lattice: [12, 12, 12, 12]  # T, X, Y, Z
beta: 6.0
steps: 160                 # stored fields per chain, 4 MB each
chains: 2
seed: 1

updates: 4                 # between stored fields; each is one heat-bath sweep and the overrelaxation below
overrelaxation: 4          # sweeps per update
warmup: auto               # or a number of steps
