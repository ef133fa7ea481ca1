"""The worker process: settings, startup and shutdown (worker.py), health checks and metrics."""
