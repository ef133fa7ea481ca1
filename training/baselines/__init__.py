"""The comparison systems from the two papers, as models that `Classifier` can load."""
