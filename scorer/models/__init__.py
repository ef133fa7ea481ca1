"""The scoring models: each turns tokenized texts and a compiled taxonomy into a score matrix."""
