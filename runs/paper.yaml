# The point of "Global Monte Carlo for fermions using ordered statistics", Figure 1.
lattice: [16, 16]       # time, space
beta: 5.0
mass: 0.01
staggered_fields: 2     # the weight det(D†D): the paper's two flavours, which are four in the continuum
steps: 1200             # per chain
chains: 2
seed: 1

proposal:
  method: local
  sweeps: 10000
  guide: true
determinant:
  method: order_statistic
  noise_reduction: true

variants:
  exact: {determinant: {method: exact}}
  n30: {determinant: {samples: 30}}
  n40: {determinant: {samples: 40}}
