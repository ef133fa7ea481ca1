"""The stages that a text event passes through. agent.py connects them."""
