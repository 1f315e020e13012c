"""Local Metropolis sweeps, the proposal of the order-statistics paper."""
