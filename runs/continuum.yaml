# One flavour at m/g = 0.125 in a fixed box, on three lattice spacings. Its boson mass is 0.790 g in the continuum.
# `schwinger run runs/continuum.yaml` ends with that limit.
box: [12, 8]
mass_over_g: 0.125
staggered_fields: 0.5
smearing: {steps: 1}
measure: [boson_mass]
precision: 0.4%
proposal: {method: auto}
determinant: {method: exact}
scan:
  lattice: [24x16, 36x24, 48x32]
