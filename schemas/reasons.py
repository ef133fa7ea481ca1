"""The values of a dead letter's `error.reason` header, with their descriptions."""

REASONS = {
    "invalid_json": "The value is not JSON.",
    "invalid_encoding": "The value is not UTF-8.",
    "invalid_event": "The value is not an object, or a field is missing or has the wrong type.",
    "empty_text": "The text is empty or blank.",
    "too_large": "The record or one of its fields exceeds a limit.",
    "too_deep": "The JSON is nested deeper than the limit.",
    "unknown_tenant": "The tenant had no taxonomy by the end of the grace period.",
    "unscorable": "The model fails on this text and taxonomy, but not on other input.",
    "output_too_large": "The topic event exceeds the broker's size limit.",
    "invalid_taxonomy": "The taxonomy is invalid; error.message gives the cause.",
    "invalid_tenant": "A taxonomy update's key is not a valid tenant name.",
}
