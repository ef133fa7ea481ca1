"""Display names for labels that share a name, such as `Website > Login problems`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from topicstream.schemas.taxonomy import Taxonomy


def qualify_label_names(taxonomy: Taxonomy) -> dict[str, str]:
    """Map the id of each label of `taxonomy` that shares its name to a unique display name."""
    return _qualify_names({label.id: label.name for label in taxonomy.labels}, taxonomy.paths)


def qualify_topic_names(topics: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Map the id of each of one event's `topics` that shares its name with another to a unique display name.

    An event has only the id of an ancestor that is not one of its topics, so that id replaces the ancestor's name.
    """
    if len({topic["name"].casefold() for topic in topics}) == len(topics):
        return {}
    paths = {topic["id"]: topic["path"] for topic in topics}
    return _qualify_names({topic["id"]: topic["name"] for topic in topics}, paths)


def _qualify_names(names_by_id: Mapping[str, str], paths: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Prefix each repeated name with as few ancestors as make it unique. If none do, append the label's id."""
    qualified_names: dict[str, str] = {}
    ambiguous_names, ancestor_count = _select_duplicates(names_by_id), 0
    while any(len(paths[label_id]) > ancestor_count for label_id in ambiguous_names):
        ancestor_count += 1
        for label_id in ambiguous_names:
            lineage = *paths[label_id][-ancestor_count:], label_id
            qualified_names[label_id] = " > ".join(names_by_id.get(member_id, member_id) for member_id in lineage)
        ambiguous_names = _select_duplicates({label_id: qualified_names[label_id] for label_id in ambiguous_names})
    return qualified_names | {label_id: f"{name} ({label_id})" for label_id, name in ambiguous_names.items()}


def _select_duplicates(names_by_id: Mapping[str, str]) -> dict[str, str]:
    name_counts = Counter(name.casefold() for name in names_by_id.values())
    return {label_id: name for label_id, name in names_by_id.items() if name_counts[name.casefold()] > 1}
