# A Wilson loop, the static potential and the pion's mass, with two flavours of light quarks.
lattice: [32, 16]       # time, space
beta: 4
mass: 0.05
staggered_fields: 1     # two continuum flavours
smearing: {steps: 1}
measure: ["wilson_loop(4,4)", static_potential, pion_mass]
steps: 2000             # in each of two chains
seed: 1

proposal: {method: auto}
determinant: {method: exact}
