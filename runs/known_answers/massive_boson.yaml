# The boson of one flavour at m/g = 0.125.
# At beta 4, plaquette angles near ±π still raise Q² by a tenth, so the lattices are finer than that.
box: [12, 8]
staggered_fields: 0.5
mass_over_g: 0.125
smearing: {steps: 1}
chains: 1
save_every: 2
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "36x24": {lattice: 36x24, steps: 50000}
  "48x32": {lattice: 48x32, steps: 35000}
  "60x40": {lattice: 60x40, steps: 20000}
  "72x48": {lattice: 72x48, steps: 15000}
  "96x64": {lattice: 96x64, steps: 10000}
