# The pion of two light flavours, whose mass tends to 2.008 (m/g)^(2/3) g as m → 0. Each quark mass has its own box,
# with M L above 8, which leaves the mass within 0.2 % of that in infinite volume.
staggered_fields: 1
smearing: {steps: 1}
measure: [pion_mass]
chains: 1
flatten_charge: 0  # fields with a charge are common here
save_every: 2
proposal: {method: auto}
determinant: {method: exact}
seed: 1
variants:
  m0.2_20: &heavy {mass_over_g: 0.2, box: 12, lattice: 20, steps: 16000}
  m0.2_28: {<<: *heavy, lattice: 28}
  m0.2_40: {<<: *heavy, lattice: 40}
  m0.2_60: {<<: *heavy, lattice: 60, steps: 10000}
  m0.1_32: &middle {mass_over_g: 0.1, box: 20, lattice: 32, steps: 16000}
  m0.1_44: {<<: *middle, lattice: 44}
  m0.1_60: {<<: *middle, lattice: 60, steps: 12000}
  m0.1_90: {<<: *middle, lattice: 90, steps: 8000}
  m0.05_56: &light {mass_over_g: 0.05, box: 32, lattice: 56, steps: 16000, save_every: 4}
  m0.05_72: {<<: *light, lattice: 72}
  m0.05_96: {<<: *light, lattice: 96, steps: 12000}
  m0.05_128: {<<: *light, lattice: 128, steps: 8000}
