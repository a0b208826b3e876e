"""Products, factorisations and linear systems."""
