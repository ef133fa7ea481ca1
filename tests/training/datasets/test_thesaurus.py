import random

from topicstream.training.datasets.corpus import Article
from topicstream.training.datasets.stemming import extract_stems
from topicstream.training.datasets.thesaurus import Thesaurus


def sample_distinct_names(article, excluded_stems):
    rng, thesaurus = random.Random(0), Thesaurus(lambda word: False, excluded_stems)
    return {name for _ in range(200) for name in thesaurus.sample_names(rng, thesaurus.extract_topics(article))}


def test_thesaurus_derives_head_nouns_and_hypernyms_from_categories():
    thesaurus = Thesaurus(lambda word: False)
    categories = ("Kazakhstani films", "Rivers of Peru", "1968 births", "Living people", "1995 in cricket")
    topics = thesaurus.extract_topics(Article("text", (), "Title (film)", categories))
    assert (topics.concepts, topics.title) == (("films", "rivers", "cricket"), "title")
    assert {"sports", "rivers of peru"} <= thesaurus.get_positive_names(topics)


def test_sample_names_omits_names_with_excluded_stem():
    article = Article("text", ("Hockey",), categories=("Winter sports",))
    assert "sports" in sample_distinct_names(article, excluded_stems=set())
    filtered_names = sample_distinct_names(article, excluded_stems=extract_stems(["Sport and games"]))
    assert "hockey" in filtered_names
    assert not any({"sport", "sports"} & set(name.split()) for name in filtered_names)
