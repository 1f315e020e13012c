# The built-in methods on one coarse lattice, where even plain HMC changes Q.
# The run ends with a table of their bias and cost. docs/guides/test-bench.md adds methods of your own to it.
lattice: [8, 8]
beta: 2.0
mass: 0.2
staggered_fields: 1
steps: 3000             # per chain
chains: 2
seed: 1

proposal: {method: direct}

variants:
  exact: {determinant: {method: exact}}
  order_statistic: {determinant: {method: order_statistic, samples: 20}}
  penalty: {determinant: {method: penalty, samples: 20}}
  kentucky: {determinant: {method: kentucky, samples: 20}}
  pseudofermion: {determinant: {method: pseudofermion}}
  hmc: {proposal: {method: hmc}}
  plain_hmc: {proposal: {method: plain_hmc}}
