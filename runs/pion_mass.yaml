# The pion mass against the quark mass, for one staggered field (two continuum flavours).
staggered_fields: 1
measure: [pion_mass]
precision: 2%
seed: 1
proposal: {method: direct}
determinant: {method: exact}

variants:                     # the coupling is g = 1/sqrt(beta) in lattice units
  large: {lattice: [32, 32], beta: 5}
  small: {lattice: [32, 16], beta: 5}     # half the length in space
  fine: {lattice: [48, 24], beta: 11.25}  # the same box as `small`, at two thirds of the spacing
scan:
  mass: [0.0125, 0.025, 0.05, 0.1, 0.2]
