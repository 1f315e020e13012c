# One light flavour at θ = π/2, where the electric field is (e^γ/√π) m g = 1.005 m g. The next order in m vanishes there.
# schwinger extrapolate results/electric_field -o electric_field --at theta=pi/2
box: 10
staggered_fields: 0.5
mass_over_g: 0.04
smearing: {steps: 2}
proposal: {method: auto}
determinant: {method: exact}
chains: 1
save_every: 100
seed: 1
variants:
  "24": {lattice: 24, steps: 200000}
  "32": {lattice: 32, steps: 150000}
  "40": {lattice: 40, steps: 100000}
  "56": {lattice: 56, steps: 80000}
  "80": {lattice: 80, steps: 40000}
