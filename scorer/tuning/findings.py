"""The warnings of `taxonomy check`."""

from dataclasses import dataclass

from topicstream.schemas.taxonomy import Taxonomy


@dataclass(frozen=True)
class Finding:
    """One warning. The field names are the JSON keys in the output of `taxonomy check`."""

    code: str
    labels: list[str]  # label ids
    message: str


def format_label_paths(taxonomy: Taxonomy) -> dict[str, str]:
    """Map each label's id to its quoted path of names, which distinguishes labels that share a name."""
    names_by_id = {label.id: label.name for label in taxonomy.labels}
    return {
        label_id: repr(" > ".join(names_by_id[path_id] for path_id in (*path, label_id)))
        for label_id, path in taxonomy.paths.items()
    }
