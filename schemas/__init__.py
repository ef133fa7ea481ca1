"""Typed models of events and taxonomies, and the limits on input."""
