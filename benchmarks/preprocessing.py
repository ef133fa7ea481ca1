"""Measures text cleaning and the content and language checks: `python -m benchmarks.preprocessing DATA_DIRECTORY`.

DATA_DIRECTORY holds eval/NAME/{test.jsonl.gz,labels.json}, synthetic/no_content.txt and taxonomies/.
"""

import argparse
import gzip
import json
import time
import tracemalloc
from pathlib import Path

from tests.support.email_forms import EMAIL_FORMS
from tests.support.foreign_sentences import FOREIGN_SENTENCES
from topicstream.scorer.preprocessing.cleaning import clean_text
from topicstream.scorer.preprocessing.content import has_content
from topicstream.scorer.preprocessing.language import is_foreign_label, is_readable

ENGLISH = frozenset({"en"})
MAX_EVENT_CHARS = 4_000_000
HELD_OUT_INTERVAL = 6  # The content rules were developed without the lines whose index is a multiple of this.
# Each input is a prefix, and a unit that is repeated up to MAX_EVENT_CHARS.
WORST_CASES = {
    "plain prose": ("", "The parcel is late again. "),
    "nested elements": ("<p>a</p>", "<div>"),
    "misnested elements": ("<p>a</p>", "<b a=1><p>x</p>"),
    "attributes": ("<p>a</p><a ", "a=1 "),
    "long tags": ("<p>a</p>", "<a " + "a=1 " * 150 + ">"),
    "unclosed tags": ("<p>a</p>", "<a "),
    "unclosed quotes": ("<p>a</p>", "<a b=\"<a c='"),
    "unclosed styles": ("<p>a</p>", "<style>"),
    "unclosed comments": ("<p>a</p>", "<!--"),
    "words in HTML": ("<p>a</p>", "a "),
    "CSS": ("<p>a</p><style>", "p{margin:0}"),
    "code spans": ("<", "`a` "),
    "entities": ("", "&amp;"),
    "base64": ("", "QUJD1abc" * 9 + "\n"),
    "one word": ("", "a"),
    "spaces": ("sent a", " "),
    "newlines": ("sent a", "\n"),
    "short lines": ("", "A\n"),
    "periods": ("sent ", "."),
    "rules": ("sent\n", "-" * 200 + "x\n"),
    "URLs": ("", "www.a "),
    "addresses": ("", "a@b.co "),
    "at signs": ("", "a.a@"),
    "quoted lines": ("", ">\n"),
    "alternating quotes": ("", "> a\nb\n"),
    "nested quotes": ("\n", ">"),
    "attributions": ("", "On 1 Jan at 1:00 A wrote:\n"),
    "headers": ("", "From: a\n"),
    "forwards": ("", "Forwarded message\n" + "Thanks,\nA\n" * 4000),
    "sign-offs": ("a\n", "Thanks,\n"),
    "disclaimers": ("", "This email is confidential. "),
    "non-ASCII": ("", "é\u200b😀 "),
}


def time_calls(function, texts):
    """Return the results of `function` for `texts`, and the mean CPU time of a call in microseconds."""
    start = time.process_time()
    results = [function(text) for text in texts]
    return results, (time.process_time() - start) / len(texts) * 1e6


def report_datasets(eval_directory, show_flagged):
    print("| Set | Rows | Changed | No content | Unreadable | clean_text, µs | has_content, µs | is_readable, µs |")
    print("| --- " * 8 + "|")
    for path in sorted(eval_directory.glob("*/test.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as file:
            texts = [json.loads(line)["text"] for line in file]
        cleaned_texts, cleaning_us = time_calls(clean_text, texts)
        content_flags, content_us = time_calls(has_content, cleaned_texts)
        readable_flags, language_us = time_calls(lambda text: is_readable(text, ENGLISH), cleaned_texts)
        changed_count = sum(text != cleaned for text, cleaned in zip(texts, cleaned_texts, strict=True))
        counts = [changed_count, content_flags.count(False), readable_flags.count(False)]
        shares = " | ".join(f"{count / len(texts):.2%}" for count in counts)
        times = f"{cleaning_us:.1f} | {content_us:.1f} | {language_us:.1f}"
        print(f"| {path.parent.name} | {len(texts)} | {shares} | {times} |")
        if path.parent.name in show_flagged:
            for check_name, flags in ("No content", content_flags), ("Unreadable", readable_flags):
                print(f"{check_name}:", [text[:60] for text, flag in zip(texts, flags, strict=True) if not flag])


def report_recall(no_content_path):
    lines = no_content_path.read_text(encoding="utf-8").splitlines()
    for split_name, is_held_out in ("development", False), ("held-out", True):
        split = [line for index, line in enumerate(lines) if (index % HELD_OUT_INTERVAL == 0) == is_held_out]
        print(f"No content, {split_name}: {sum(not has_content(clean_text(line)) for line in split)} of {len(split)}")
    sentences = [sentence for group in FOREIGN_SENTENCES.values() for sentence in group]
    print(f"Foreign sentences: {sum(not is_readable(sentence, ENGLISH) for sentence in sentences)} of {len(sentences)}")


def read_label_names(data_directory):
    """Return the English label names of the evaluation sets and of each published taxonomy, by source."""
    label_paths = [
        label for path in data_directory.glob("eval/*/labels.json") for label in json.loads(path.read_bytes())
    ]
    directory = data_directory / "taxonomies"
    iab_rows = (directory / "Content Taxonomy 3.1.tsv").read_text(encoding="utf-8").splitlines()[2:]
    google_rows = (directory / "taxonomy-with-ids.en-US.txt").read_text(encoding="utf-8").splitlines()[1:]
    iptc_concepts = json.loads((directory / "cptall-en-GB.json").read_bytes())["conceptSet"]
    return {
        "evaluation sets": {name for path in label_paths for name in path.split(" > ")},
        "IAB": {row.split("\t")[2] for row in iab_rows},
        "IPTC": {name for concept in iptc_concepts for name in concept["prefLabel"].values()},
        "Google": {row.partition(" - ")[2].split(" > ")[-1] for row in google_rows},
    }


def report_labels(data_directory):
    for source, names in read_label_names(data_directory).items():
        flagged = sorted(name for name in names if is_foreign_label(name, ENGLISH))
        print(f"Foreign labels, {source}: {len(flagged)} of {len(names)} ({len(flagged) / len(names):.2%})", flagged)


def report_latency():
    headline = "Central bank holds interest rates as inflation cools"
    print(f"Headline: {time_calls(clean_text, [headline] * 100_000)[1]:.1f} µs")
    for name in "signature_and_disclaimer", "outlook_html", "outlook_html_large_css":
        print(f"{name}: {time_calls(clean_text, [EMAIL_FORMS[name](headline)] * 200)[1]:.0f} µs")
    for name, (prefix, unit) in WORST_CASES.items():
        text = prefix + unit * (MAX_EVENT_CHARS // len(unit))
        _, elapsed_us = time_calls(clean_text, [text])
        tracemalloc.start()
        clean_text(text)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"4 MB of {name}: {elapsed_us / 1000:.0f} ms, {peak_bytes / 1e6:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--show-flagged", nargs="*", default=[], metavar="SET", help="list these sets' flagged rows")
    options = parser.parse_args()
    report_recall(options.data_directory / "synthetic" / "no_content.txt")  # This also loads the language identifier.
    report_datasets(options.data_directory / "eval", options.show_flagged)
    report_labels(options.data_directory)
    report_latency()


if __name__ == "__main__":
    main()
