"""Formats evaluation results as terminal tables."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from topicstream.cli.terminal import escape_control_characters, format_table
from topicstream.training.evaluation.estimates import Estimate
from topicstream.training.evaluation.evaluate import Evaluation

Columns = Mapping[str, Callable[[Evaluation], Estimate | float | None]]
"""Maps each column's title to the function that returns its value."""

_ACCURACY_COLUMNS: Columns = {
    "Accuracy": lambda result: result.metrics.accuracy,
    "Top label": lambda result: result.metrics.top_label_accuracy,
    "Precision": lambda result: result.metrics.precision,
    "Recall": lambda result: result.metrics.recall,
    "Micro F1": lambda result: result.metrics.micro_f1,
    "Macro F1": lambda result: result.metrics.macro_f1,
    "Weighted F1": lambda result: result.metrics.weighted_f1,
}
_HIERARCHY_COLUMNS: Columns = {
    "Hierarchical precision": lambda result: result.metrics.hierarchical_precision,
    "Hierarchical recall": lambda result: result.metrics.hierarchical_recall,
}
_ERROR_COLUMNS: Columns = {
    "Calibration error": lambda result: result.metrics.calibration_error,
    "Flagged": lambda result: result.metrics.flagged,
    "Off-topic rows tagged": lambda result: result.metrics.off_topic_tagged,
    "Off-topic file tagged": lambda result: result.off_topic_file.tagged if result.off_topic_file else None,
}
_LEGEND = "Values are percentages; ± is half the width of a 95% interval. Lower is better in the last table."


def format_summary(results: Sequence[Evaluation]) -> str:
    """Format the metrics of `results` as tables. The hierarchical metrics appear only if a taxonomy has a hierarchy."""
    hierarchical_results = [result for result in results if result.has_hierarchy]
    tables = [(results, _ACCURACY_COLUMNS), (hierarchical_results, _HIERARCHY_COLUMNS), (results, _ERROR_COLUMNS)]
    return "\n\n".join([*(_format_metrics(rows, columns) for rows, columns in tables if rows), _LEGEND])


def format_details(result: Evaluation) -> str:
    """Format the per-label metrics of `result`, and its most frequent confusions."""
    label_rows = (
        [
            _format_label(row.label),
            f"{row.support:,}",
            f"{row.predicted:,}",
            *map(_format_percent, (row.precision, row.recall, row.f1)),
        ]
        for row in sorted(result.metrics.per_label, key=lambda row: -row.support)
        if row.support or row.predicted
    )
    confusion_rows = [
        [_format_label(confusion.gold), _format_label(confusion.predicted), f"{confusion.count:,}"]
        for confusion in result.metrics.confusions
    ]
    sections = [
        escape_control_characters(f"{result.model} on {result.set}, in {result.mode} mode"),
        format_table(["Label", "Support", "Predicted", "Precision", "Recall", "F1"], label_rows, text_column_count=1),
    ]
    if confusion_rows:
        sections.append(format_table(["Gold label", "Predicted label", "Count"], confusion_rows, text_column_count=2))
    return "\n\n".join(sections)


def _format_metrics(results: Sequence[Evaluation], columns: Columns) -> str:
    """Format one row per result, then the means of each model that has several. A column with no value is omitted."""
    columns = {title: getter for title, getter in columns.items() if any(getter(row) is not None for row in results)}
    rows = [
        [result.set, result.model, f"{result.rows:,}", *(_format_value(getter(result)) for getter in columns.values())]
        for result in results
    ]
    for model in dict.fromkeys(result.model for result in results):
        if len(model_results := [result for result in results if result.model == model]) > 1:
            means = (_format_mean(list(map(getter, model_results))) for getter in columns.values())
            rows.append(["(mean)", model, "", *means])
    return format_table(["Dataset", "Model", "Rows", *columns], rows, text_column_count=2)


def _format_mean(values: Sequence[Estimate | float | None]) -> str:
    numbers = [value.value if isinstance(value, Estimate) else value for value in values if value is not None]
    if len(numbers) < len(values):
        return "-"
    # The padding aligns the mean with the values above it, which end in an interval such as " ±1.2".
    return _format_percent(fmean(numbers)) + "     " * isinstance(values[0], Estimate)


def _format_label(label: str | None) -> str:
    return "(none)" if label is None else label


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def _format_value(value: Estimate | float | None) -> str:
    if isinstance(value, Estimate):
        return f"{_format_percent(value.value)} ±{_format_percent((value.high - value.low) / 2)}"
    return "-" if value is None else _format_percent(value)
