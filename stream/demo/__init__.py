"""The demo: a worker and an embedded broker in one process, with sample data."""
