"""Text cleaning, and the checks that decide whether a cleaned text is scored. No module here imports torch."""
