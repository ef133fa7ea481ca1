"""The languages that a checkpoint's model card (README.md) declares in its YAML metadata."""

import logging
import re

import yaml

from topicstream.scorer.storage.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

_METADATA_BLOCK = re.compile(rb"(?:\xef\xbb\xbf)?\s*---\s(.*?)\n---", re.DOTALL)
_LANGUAGE_KEYS = ("language", "language_bcp47")  # the second has the regional variants, often including all of Chinese
_ISO_639_1_TAG = re.compile(r"[a-z]{2}([-_].+)?")


def read_languages(checkpoint: Checkpoint) -> frozenset[str] | None:
    """Return the ISO 639-1 codes in the model card of `checkpoint`, or None if they are unknown.

    They are unknown unless most of the card's entries are such codes: `[multilingual, en]` and `[en, deu]` would
    otherwise exclude languages that the model supports.
    """
    path = checkpoint.find_metadata_file("README.md")
    if not (block := path and _METADATA_BLOCK.match(path.read_bytes())):
        return None
    try:
        metadata = yaml.load(block[1], yaml.CBaseLoader)  # the other loaders parse Norwegian's code, `no`, as False
    except yaml.YAMLError:
        logger.warning("The model's languages are unknown, because the metadata in %s is not valid YAML.", path)
        return None
    values = [metadata.get(key) for key in _LANGUAGE_KEYS] if isinstance(metadata, dict) else []
    entries = [entry for value in values for entry in (value if isinstance(value, list) else [value])]
    tags = [entry.lower() for entry in entries if entry and isinstance(entry, str)]
    codes = [tag[:2] for tag in tags if _ISO_639_1_TAG.fullmatch(tag)]
    return frozenset(codes) if 2 * len(codes) > len(tags) else None
