"""The method, written for one item at a time on the kernel layer. `step.py` is the place to start."""
