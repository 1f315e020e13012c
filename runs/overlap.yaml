# One overlap flavour. Its condensate stays finite as the mass falls, and comes from ever rarer sectors Q = ±1.
lattice: [8, 8]
beta: 4
overlap_flavours: 1
smearing: {steps: 1}
measure: [condensate]
precision: 3%
seed: 1
proposal: {method: auto}
determinant: {method: exact}
scan:
  mass: [0.01, 0.001, 0.0001]
