# The subtracted condensate of one flavour. thin_links.yaml must give the same limit.
box: 8
staggered_fields: 0.5
mass_over_g: 0.25
smearing: {steps: 1}
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  "16": {lattice: 16, steps: 40000}
  "20": {lattice: 20, steps: 30000}
  "24": {lattice: 24, steps: 30000}
  "32": {lattice: 32, steps: 20000}
  "48": {lattice: 48, steps: 12000}
  "64": {lattice: 64, steps: 8000}
