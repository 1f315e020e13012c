# Made the folder beside it, in two goes: with `--set steps=12`, and then as it stands.
lattice: [6, 4]
beta: 2
mass: 0.2
staggered_fields: 1
steps: 20
seed: 1
variants:
  exact: {proposal: {method: direct}, determinant: {method: exact}}
  n8: {proposal: {sweeps: 5}, determinant: {samples: 8, noise_reduction: false}, save_every: 3}
