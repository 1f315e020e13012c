# The paper's recipe word for word: paper.yaml without the guide and without noise reduction.
# Its chains stick, and the results say so. It is here to study that, not for physics.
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
  guide: false
determinant:
  method: order_statistic
  noise_reduction: false

variants:
  exact: {determinant: {method: exact}}
  n30: {determinant: {samples: 30}}
  n40: {determinant: {samples: 40}}
