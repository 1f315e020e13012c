# The scalar of two light flavours, which is √3 times as heavy as the pion for m → 0. The box is long in time, since
# pions that go round it add a constant to the scalar's correlator.
box: [24, 16]
staggered_fields: 1
mass_over_g: 0.1
smearing: {steps: 1}
measure: [sigma_mass, pion_mass]
chains: 1
flatten_charge: 0  # fields with a charge are common here
save_every: 2
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "42x28": {lattice: 42x28, steps: 30000}
  "54x36": {lattice: 54x36, steps: 20000}
  "78x52": {lattice: 78x52, steps: 12000}
