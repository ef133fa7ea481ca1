"""The bundled models' names, importable without torch."""

FAST_MODEL = "te-wiki-fast"
PAIR_MODEL = "te-wiki"
CASCADE_MODEL = "te-wiki-cascade"
DEFAULT_MODEL = FAST_MODEL
