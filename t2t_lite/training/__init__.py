"""Training. `trainer.py` has the loop, and `step.py` one update of the weights."""
