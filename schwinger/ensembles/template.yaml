# A run file for `schwinger run`. The same command resumes a stopped run, and extends it when steps or chains grew.

lattice: [16, 16]          # time, space; both even. One number means a square.
beta: 5.0
mass: 0.01
staggered_fields: 2        # The weight is det(D) to this power, and each field is two continuum flavours:
                           # 0 is quenched, 1 the two-flavour model, 2 is det(D†D). Fractions are allowed.
steps: 400                 # measured steps in each chain

# Everything below is optional, and shows its default.
chains: 2                  # They start cold and hot by turns, and run in parallel.
warmup: auto               # or a number of steps
# seed: 1                  # Without one, a seed is drawn and kept with the results.
save_every: 1              # Store the field of every n-th step. Histories have every step.

proposal:
  method: local            # local (Metropolis sweeps), direct (a whole new field) or hmc
  sweeps: 10000            # in each step, for local
  guide: true              # Steer proposals with a cheap model of the determinant.

determinant:
  method: order_statistic  # or penalty, or exact. In two dimensions exact is also the fastest.
  samples: 40              # noise vectors, for order_statistic and penalty
  noise_reduction: true

# One ensemble for each variant:
# variants:
#   exact: {determinant: {method: exact}}
#   n30: {determinant: {samples: 30}}

# Every combination of these values, for every variant:
# scan:
#   mass: [0.01, 0.05]
