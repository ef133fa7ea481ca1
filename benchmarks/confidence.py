"""Measures the default output beside the rule "score >= 0.5": `python -m benchmarks.confidence DATASETS IAB.tsv`.

DATASETS is a directory of datasets with the names below. The bundled calibrator was fitted on none of them.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from tests.support.email_forms import EMAIL_FORMS
from topicstream import Classifier, read_taxonomy
from topicstream.cli.datasets import read_datasets, read_text_sample
from topicstream.scorer.tuning.tune import tune_taxonomy
from topicstream.training.calibration.fitting import memoize_encoder
from topicstream.training.evaluation.evaluate import evaluate_dataset

SELECTION_SETS = ["reuters21578", "arxiv", "stackexchange_cooking", "20newsgroups", "sib200_en", "banking77"]
SMALL_TAXONOMY_SETS = ["ag_news", "uci_news", "tweet_classifier", "dbpedia"]
OFF_TOPIC_SETS = ["banking77", "stackexchange_cooking"]
EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"


class Contender:
    def __init__(self, classifier, **taxonomy_fields):
        self.classifier = classifier
        self.taxonomy_fields = taxonomy_fields

    def classify_to_ids(self, texts, taxonomy):
        results = self.classifier.classify(texts, taxonomy.model_copy(update=self.taxonomy_fields))
        return [{topic.id for topic in result.topics} for result in results]

    def measure_tagged_share(self, texts, taxonomy):
        return fmean(bool(ids - taxonomy.fallback_ids) for ids in self.classify_to_ids(texts, taxonomy))

    def compute_metrics(self, dataset):
        taxonomy = dataset.taxonomy.model_copy(update=self.taxonomy_fields)
        return evaluate_dataset(self.classifier, replace(dataset, taxonomy=taxonomy)).metrics


def measure_dataset(contender, datasets, name):
    """Return micro-F1, precision, calibration error, and the tagged share of each off-topic source."""
    dataset = datasets[name]
    metrics = contender.compute_metrics(dataset)
    sources = [datasets["sib200_en" if source == name else source] for source in OFF_TOPIC_SETS]
    tagged_shares = [contender.measure_tagged_share(source.texts, dataset.taxonomy) for source in sources]
    return [metrics.micro_f1.value, metrics.precision.value, metrics.calibration_error, *tagged_shares]


def measure_tuning(contender, dataset):
    """Return micro-F1 and calibration error on the second half of `dataset`: untuned, then with each kind of tuning."""
    split = len(dataset.texts) // 2
    taxonomies = [dataset.taxonomy] + [
        tune_taxonomy(contender.classifier, dataset.taxonomy, dataset.texts[:split], gold)
        for gold in (None, dataset.gold[:split])
    ]
    test_split = replace(dataset, texts=dataset.texts[split:], gold=dataset.gold[split:])
    all_metrics = [contender.compute_metrics(replace(test_split, taxonomy=taxonomy)) for taxonomy in taxonomies]
    return [value for metrics in all_metrics for value in (metrics.micro_f1.value, metrics.calibration_error)]


def measure_multiple_sports(contender, ag_news, iab):
    """Return the shares of sports stories with two or more children of IAB's Sports, and with at least one."""
    column = [label.name for label in ag_news.taxonomy.labels].index("Sports")
    texts = [text for text, gold in zip(ag_news.texts, ag_news.gold, strict=True) if gold[column]]
    [root_id] = [label.id for label in iab.labels if label.name == "Sports" and label.parent is None]
    sport_by_id = {label_id: (*path, label_id)[1] for label_id, path in iab.paths.items() if path[:1] == (root_id,)}
    counts = [
        len({sport_by_id[label_id] for label_id in ids & sport_by_id.keys()})
        for ids in contender.classify_to_ids(texts, iab)
    ]
    return [fmean(count >= 2 for count in counts), fmean(count >= 1 for count in counts)]


def measure_email_forms(contender):
    """Return the mean and the lowest share of tickets that get their bare text's topics, over the e-mail forms."""
    tickets = read_text_sample(EXAMPLES_DIRECTORY / "tickets.csv", None, None, None)
    taxonomy = read_taxonomy(EXAMPLES_DIRECTORY / "topics.csv")
    expected = contender.classify_to_ids(tickets, taxonomy)
    shares = [
        fmean(map(set.__eq__, contender.classify_to_ids(list(map(wrap_ticket, tickets)), taxonomy), expected))
        for wrap_ticket in EMAIL_FORMS.values()
    ]
    return [fmean(shares), min(shares)]


def print_row(title, *value_lists):
    """Print one table row of percentages. A cell has one value from each of `value_lists`."""
    cells = [" → ".join(f"{100 * value:.1f}" for value in values) for values in zip(*value_lists, strict=True)]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def print_rows_with_mean(rows_by_name):
    for name, value_lists in rows_by_name.items():
        print_row(name, *value_lists)
    by_contender = zip(*rows_by_name.values(), strict=True)
    print_row("Mean", *(list(map(fmean, zip(*rows, strict=True))) for rows in by_contender))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("iab_taxonomy", type=Path)
    parser.add_argument("--rows", type=int, default=1000, help="the sample size of each dataset")
    options = parser.parse_args()
    names = [*SELECTION_SETS, *SMALL_TAXONOMY_SETS, "hint3_curekart"]
    datasets = dict(
        zip(names, read_datasets([options.datasets / name for name in names], limit=options.rows), strict=True)
    )
    model = memoize_encoder(Classifier().model)
    default = Contender(Classifier(model))
    contenders = [Contender(Classifier(replace(model, calibrator=None, languages=None)), clean_text=False), default]

    print(
        "| Dataset | Micro-F1 | Precision | Calibration error | Banking questions tagged | Cooking questions tagged |"
    )
    for group in (SELECTION_SETS, SMALL_TAXONOMY_SETS):
        print_rows_with_mean(
            {name: [measure_dataset(contender, datasets, name) for contender in contenders] for name in group}
        )
    hint3 = [contender.compute_metrics(datasets["hint3_curekart"]) for contender in contenders]
    print_row(
        "HINT3: micro-F1, off-topic rows tagged",
        *([metrics.micro_f1.value, metrics.off_topic_tagged.value] for metrics in hint3),
    )
    iab = read_taxonomy(options.iab_taxonomy)
    print_row(
        "IAB: 2+ sports, 1+",
        *(measure_multiple_sports(contender, datasets["ag_news"], iab) for contender in contenders),
    )
    print_row("E-mail forms: mean, lowest", *map(measure_email_forms, contenders))
    print("| Dataset | Untuned: F1 | Calibration error | Unlabelled: F1 | Calibration error | Labelled: F1 | Error |")
    print_rows_with_mean({name: [measure_tuning(default, datasets[name])] for name in SELECTION_SETS})


if __name__ == "__main__":
    main()
