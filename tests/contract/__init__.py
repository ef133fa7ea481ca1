"""Tests that pin the stored formats and public names of commit 28ba4ad.

`format_1/`, `public_names.json` and `selections.json` are that commit's output (see `write_*.py`). Never edit or
regenerate them to make a test pass. The helper modules run under both that commit and the current code, so they import
only public names and `topicstream.cli.app`, and nothing from `tests.support`.
"""
