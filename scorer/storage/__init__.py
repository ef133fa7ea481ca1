"""Reading and writing checkpoints and model directories."""
