"""The BERT network and the inference backends. A backend maps token sequences to one output row per sequence."""
