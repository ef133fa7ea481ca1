"""Parse labels from a SKOS concept scheme in JSON, the format of IPTC's Media Topics."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from topicstream.schemas.errors import InvalidInputError, format_validation_error


class _Concept(BaseModel):
    uri: str
    qcode: str | None = None
    names: dict[str, str] = Field(alias="prefLabel")
    definition: dict[str, str] = {}
    broader: list[str] = []
    retired: Any = None


class _ConceptScheme(BaseModel):
    concepts: list[_Concept] = Field(alias="conceptSet")


def parse_concept_scheme(document: object) -> list[dict[str, Any]]:
    """Return label fields for each concept that is not retired. Its parent is its nearest such ancestor."""
    try:
        concepts = _ConceptScheme.model_validate(document).concepts
    except ValidationError as error:
        raise InvalidInputError("invalid_taxonomy", format_validation_error(error)) from None
    concepts_by_id = {concept_id: concept for concept in concepts for concept_id in (concept.uri, concept.qcode)}

    def find_parent_id(concept: _Concept) -> str | None:
        for _ in concepts:  # bounded, because retired concepts may form a cycle
            if not concept.broader:
                break
            if concept.broader[0] not in concepts_by_id:
                return concept.broader[0]
            concept = concepts_by_id[concept.broader[0]]
            if not concept.retired:
                return concept.qcode or concept.uri
        return None

    return [
        {
            "id": concept.qcode or concept.uri,
            "name": _select_translation(concept.names),
            "parent": find_parent_id(concept),
            "description": _select_translation(concept.definition),
        }
        for concept in concepts
        if not concept.retired
    ]


def _select_translation(translations: dict[str, str]) -> str | None:
    """Return the first English translation, or else the first in any language."""
    languages = sorted(translations, key=lambda language: not language.startswith("en"))
    return translations[languages[0]] if languages else None
