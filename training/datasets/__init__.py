"""The corpus format, and the label names that training derives from it."""
