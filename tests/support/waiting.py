"""Polling with a timeout."""

import time

DEFAULT_TIMEOUT_SECONDS = 90
_POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition, description="the condition", timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
    """Call `condition` until it returns a truthy value, and return that value. Fail after `timeout_seconds` seconds."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s waiting for {description}"
        time.sleep(_POLL_INTERVAL_SECONDS)
    return result
