"""A linear model of a plant from its logs: a fit of states, or of transfer functions."""
