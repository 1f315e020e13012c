# Two Wilson flavours at three masses above the critical one, which is -0.084 at this beta.
#   schwinger run runs/wilson.yaml && schwinger measure results/wilson -o pcac_mass -o pion_mass --plot mass
lattice: [32, 16]
beta: 5
wilson_flavours: 2
steps: 20000
save_every: 10
seed: 1
proposal: {method: auto}
determinant: {method: exact}
scan:
  mass: [-0.05, -0.03, 0.0]
