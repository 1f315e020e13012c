# One flavour at m/g = 0.125 in a fixed box, on three lattice spacings. Its boson mass is 0.790 g in the continuum.
#   schwinger run runs/continuum.yaml && schwinger extrapolate results/continuum -o boson_mass
box: [12, 8]
mass_over_g: 0.125
staggered_fields: 0.5
smearing: {steps: 1}
steps: 30000
save_every: 10
proposal: {method: auto}
determinant: {method: exact}
scan:
  lattice: [24x16, 36x24, 48x32]
