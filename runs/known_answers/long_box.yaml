# The condensate of one massless flavour at the temperature g/2.
box: [2, 8]
overlap_flavours: 1
mass_over_g: 1e-5
smearing: {steps: 1}
flatten_charge: 1
chains: 1
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "4x16": {lattice: 4x16, steps: 50000}
  "6x24": {lattice: 6x24, steps: 40000}
  "10x40": {lattice: 10x40, steps: 17000}
