# This run was stopped during warm-up.
lattice: [6, 8]
beta: 2.5
mass: 0.05
staggered_fields: 1
steps: 150
chains: 1
seed: 5
proposal: {method: direct}
determinant: {method: exact}
