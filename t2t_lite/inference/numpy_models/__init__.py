"""The forward passes and the search of the trainer's default models, in NumPy.

They start in milliseconds, where TensorFlow takes seconds. `models/` and `decoding/` define what is
computed, and tests keep these equal to them.
"""
