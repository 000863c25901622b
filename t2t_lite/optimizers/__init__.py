"""Learning-rate schedules and optimizers, one to a file."""
