# The vector and the scalar boson of one flavour, at two quark masses and on five lattice spacings each.
# schwinger extrapolate results/bosons -o eta_mass -o sigma_mass
staggered_fields: 0.5
smearing: {steps: 1}
proposal: {method: auto}
determinant: {method: exact}
chains: 1
seed: 1
variants:
  m0.25_20x16: &lighter {mass_over_g: 0.25, box: [10, 8], lattice: 20x16, steps: 60000}
  m0.25_30x24: {<<: *lighter, lattice: 30x24, steps: 50000}
  m0.25_40x32: {<<: *lighter, lattice: 40x32, steps: 30000}
  m0.25_60x48: {<<: *lighter, lattice: 60x48, steps: 12000}
  m0.5_24x18: &heavier {mass_over_g: 0.5, box: [8, 6], lattice: 24x18, steps: 60000}
  m0.5_32x24: {<<: *heavier, lattice: 32x24, steps: 40000}
  m0.5_40x30: {<<: *heavier, lattice: 40x30, steps: 25000}
  m0.5_56x42: {<<: *heavier, lattice: 56x42, steps: 12000}
