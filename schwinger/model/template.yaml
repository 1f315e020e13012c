# A run file for `schwinger run`. The same command resumes a stopped run, and extends it when you ask for more.

lattice: [16, 16]          # time, space; both even. One number means a square.
beta: 5.0                  # or box: [gT, gL], the sides in units of 1/g
mass: 0.01                 # or mass_over_g, the quark mass in units of g; for Wilson fermions, or kappa
staggered_fields: 1        # The weight is det(D) to this power, and each field is two continuum flavours:
                           # 0 is quenched, 1 the two-flavour model, 2 is det(D†D). Fractions are allowed.
                           # For other fermions, write wilson_flavours or overlap_flavours in its place.

measure: [wilson_loop(4,4), condensate]   # What the run is for. `schwinger measure --list` has the names.
precision: 1%              # Run until those are reliable and this precise. Or one for each: {condensate: 2%}
# steps: 5000              # In each chain. With `precision` it is optional, and the most.

proposal:
  method: auto             # Warm-up chooses between direct (a whole new field) and hmc.
determinant:
  method: exact

# The paper's method, which a file gets if it leaves both sections out:
# proposal: {method: local, sweeps: 10000, guide: true}
# determinant: {method: order_statistic, samples: 40, noise_reduction: true}

# Everything below is optional, and shows its default.
chains: 2                  # They run in parallel.
warmup: auto               # or a number of steps
# seed: 1                  # Without one, a seed is drawn and kept with the results.
# save_every: 1            # Store the field of every n-th step. With `precision`, the run chooses.
smearing: {steps: 0}       # Stout steps for the fermions. Light staggered ones need one to feel topology rightly.
# flatten_charge: 0        # Visit every |Q| up to this often, and weigh back. With `measure`, the run chooses.

# One ensemble for each variant:
# variants:
#   thin: {}
#   smeared: {smearing: {steps: 1}}

# Every combination of these values, for every variant:
# scan:
#   mass: [0.01, 0.05]
