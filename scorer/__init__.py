"""Zero-shot classification of texts against a taxonomy."""
