# The condensate of one massless flavour in a small box, where it comes from the fields with |Q| = 1.
box: 4
overlap_flavours: 1
mass_over_g: 1e-5
smearing: {steps: 1}
flatten_charge: 1
chains: 1
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "6": {lattice: 6, steps: 20000}
  "8": {lattice: 8, steps: 24000}
  "12": {lattice: 12, steps: 18000}
  "16": {lattice: 16, steps: 2000}
  "20": {lattice: 20, steps: 5000}
