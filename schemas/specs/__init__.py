"""The published JSON Schemas and AsyncAPI document, and the code that builds them."""
