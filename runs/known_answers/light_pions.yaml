# The pion of two light flavours, whose mass tends to 2.008 (m/g)^(2/3) g as m → 0. Each of the three quark masses has
# its own box, in which M L is about 7, and four lattice spacings.
staggered_fields: 1
smearing: {steps: 1}
proposal: {method: auto}
determinant: {method: exact}
chains: 1
seed: 1
variants:
  m0.2_16: &heavy {mass_over_g: 0.2, box: 10, lattice: 16, steps: 8000, save_every: 2}
  m0.2_24: {<<: *heavy, lattice: 24}
  m0.2_32: {<<: *heavy, lattice: 32, steps: 6000}
  m0.2_48: {<<: *heavy, lattice: 48, steps: 4000}
  m0.1_24: &middle {mass_over_g: 0.1, box: 16, lattice: 24, steps: 8000, save_every: 4}
  m0.1_32: {<<: *middle, lattice: 32}
  m0.1_48: {<<: *middle, lattice: 48, steps: 6000}
  m0.1_72: {<<: *middle, lattice: 72, steps: 4000}
  m0.05_40: &light {mass_over_g: 0.05, box: 26, lattice: 40, steps: 6000, save_every: 4}
  m0.05_52: {<<: *light, lattice: 52}
  m0.05_72: {<<: *light, lattice: 72, steps: 4000}
  m0.05_104: {<<: *light, lattice: 104, steps: 3000}
