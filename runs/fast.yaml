# The quickest way to physics on small and smooth lattices: direct draws, judged on the exact determinant.
lattice: [16, 16]       # time, space
beta: 5.0
mass: 0.01
staggered_fields: 1     # two continuum flavours
steps: 5000             # per chain
chains: 2

proposal:
  method: direct
determinant:
  method: exact
