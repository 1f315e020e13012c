# Two Wilson flavours at three quark masses. A pilot finds the bare mass for each.
lattice: [32, 16]
beta: 5
wilson_flavours: 2
measure: [pcac_mass, pion_mass]
precision: 1%
seed: 1
proposal: {method: auto}
determinant: {method: exact}
scan:
  mass_over_g: [0.08, 0.12, 0.2]
