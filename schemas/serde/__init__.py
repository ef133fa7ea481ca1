"""Deserializers for record values, one module for each wire format."""
