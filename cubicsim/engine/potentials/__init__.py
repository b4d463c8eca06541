"""The terms of the incremental potential: elastic energies, limits, the barrier and friction."""
