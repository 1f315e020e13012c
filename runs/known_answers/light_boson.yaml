# The boson of one nearly massless flavour.
box: [12, 8]
staggered_fields: 0.5
mass_over_g: 0.001
smearing: {steps: 1}
chains: 1
save_every: 2
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "30x20": {lattice: 30x20, steps: 40000}
  "36x24": {lattice: 36x24, steps: 50000}
  "48x32": {lattice: 48x32, steps: 30000}
  "72x48": {lattice: 72x48, steps: 20000}
