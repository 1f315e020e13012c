# The boson of two nearly massless flavours.
box: [12, 8]
staggered_fields: 1
mass_over_g: 0.001
smearing: {steps: 1}
chains: 1
save_every: 2
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "30x20": {lattice: 30x20, steps: 5000}
  "36x24": {lattice: 36x24, steps: 5000}
  "48x32": {lattice: 48x32, steps: 3000}
  "60x40": {lattice: 60x40, steps: 2000}
