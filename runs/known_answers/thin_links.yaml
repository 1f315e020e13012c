# The subtracted condensate of one flavour. smeared_links.yaml must give the same limit.
box: 8
staggered_fields: 0.5
mass_over_g: 0.25
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "24": {lattice: 24, steps: 10000}
  "32": {lattice: 32, steps: 10000}
  "48": {lattice: 48, steps: 6000}
  "64": {lattice: 64, steps: 4000}
  "96": {lattice: 96, steps: 3000}
