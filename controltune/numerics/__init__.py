"""How kernels are compiled, and the integrator of nonlinear plants."""
