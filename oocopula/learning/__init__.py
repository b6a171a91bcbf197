"""Learning from results: Gaussian processes, and utilities from comparisons and ratings."""
