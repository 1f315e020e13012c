# The quickest way to physics: the exact determinant, with the proposal that warm-up finds best.
lattice: [16, 16]       # time, space
beta: 5.0
mass: 0.01
staggered_fields: 1     # two continuum flavours
steps: 5000             # per chain
chains: 2

proposal:
  method: auto
determinant:
  method: exact
