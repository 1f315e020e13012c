# The static potential with 0, 1 and 2 staggered fields (0, 2 and 4 continuum flavours).
lattice: [32, 32]
beta: 5
mass: 0.025
measure: [static_potential]
steps: 8000
save_every: 4
seed: 1
proposal: {method: direct}
determinant: {method: exact}

scan:
  staggered_fields: [0, 1, 2]
