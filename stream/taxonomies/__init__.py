"""The taxonomy table: its record format, validation, synchronization, cache and repository."""
