"""Build a training corpus from Wikimedia dumps. `build.py` runs the steps in order."""
