// Renders the results of one or more models as topic chips, a bar chart and a ranking table.

import { createBar, createChips, createElement, createNumber, getElement } from "./dom.js";
import { getMeasure } from "./minimum-control.js";

const MAX_VISIBLE_LABELS = 10;
const DEFAULT_MAX_TOPICS = 5;
const UNSCORED_FLAGS = ["unreadable", "no_content"];
const CHART_TITLES = { confidence: "Confidence", score: "Scores" };

const createModelName = ({ modelName, colorClass }) => createElement("span", `model ${colorClass}`, modelName);
const isTopic = (result, label) => result.topics.some((topic) => topic.id === label.id);

// Render `results`, one per model: an API result extended with modelName, colorClass and latencyMs. `settings` holds
// the fields of the taxonomy that produced them.
export function renderResults(results, settings) {
  const scoredResults = results.filter(({ flags }) => !flags.some((flag) => UNSCORED_FLAGS.includes(flag)));
  getElement("topics-section").hidden = !results.length;
  getElement("chart-section").hidden = getElement("ranking-section").hidden = !scoredResults.length;
  getElement("topics").replaceChildren(...results.map(createTopicsRow));
  if (!scoredResults.length) return;
  const labelNames = new Map(results[0].ranking.map((label) => [label.id, label.name]));
  getElement("label-count").textContent =
    labelNames.size > MAX_VISIBLE_LABELS
      ? `Top ${MAX_VISIBLE_LABELS} of ${labelNames.size.toLocaleString("en")} labels`
      : "";
  renderChart(scoredResults, labelNames, settings);
  renderRankingTable(scoredResults, labelNames);
}

function createTopicsRow(result) {
  const latency = createElement("span", "hint number", `${result.latencyMs} ms`);
  return createElement("div", `topics-row ${result.colorClass}`, createModelName(result), createChips(result), latency);
}

// Create the name of `label` below the names of its ancestors. `labelNames` maps label ids to names.
function createLabelTitle(label, labelNames) {
  const pathText = label.path.map((id) => labelNames.get(id)).join(" › ");
  const ancestors = pathText && Object.assign(createElement("small", "", pathText), { title: pathText });
  return createElement("span", "title", ancestors, createElement("bdi", "", label.name));
}

// Return the measure that decides whether `label` is a topic, with the label's value and minimum. A label that has both
// minimums is shown by its score only if the score is too low.
function getCriterion(label, chartMeasure) {
  const { score, confidence, threshold, min_confidence: minConfidence } = label;
  const isByScore = minConfidence ? score < threshold : threshold > 0 || chartMeasure === "score";
  return isByScore
    ? { measure: "score", value: score, minimum: threshold }
    : { measure: "confidence", value: confidence, minimum: minConfidence };
}

// Return the bar and the number for `label`, an entry in the ranking of `result`.
function createLabelBar(result, label, chartMeasure) {
  const { measure, value, minimum } = getCriterion(label, chartMeasure);
  const bar = createBar(value, `${result.colorClass} ${isTopic(result, label) ? "topic" : "dimmed"}`);
  if (minimum) {
    const marker = createElement("span", "minimum");
    marker.style.left = `${minimum * 100}%`;
    bar.append(marker);
  }
  const number = createNumber(value);
  if (measure !== chartMeasure) number.append(createElement("small", "", measure));
  return [bar, number];
}

function renderChart(results, labelNames, settings) {
  const measure = getMeasure(settings);
  const labelsByModel = results.map((result) => new Map(result.ranking.map((label) => [label.id, label])));
  const candidates = results
    .flatMap(({ ranking }) => ranking.map((label) => ({ label, value: getCriterion(label, measure).value })))
    .sort((a, b) => b.value - a.value);
  const topLabels = [...new Map(candidates.map(({ label }) => [label.id, label])).values()];
  const rows = topLabels.slice(0, MAX_VISIBLE_LABELS).map((label) => {
    const bars = results.flatMap((result, modelIndex) => {
      // The label is missing if the tenant's taxonomy changed between the requests for two models.
      const modelLabel = labelsByModel[modelIndex].get(label.id) ?? { ...label, score: 0, confidence: 0 };
      return createLabelBar(result, modelLabel, measure);
    });
    const title = createLabelTitle(label, labelNames);
    return createElement("div", "chart-row", title, createElement("div", "bars", ...bars));
  });
  const axis = createElement("div", "axis", ...["0", "0.5", "1"].map((tick) => createElement("span", "", tick)));
  const axisRow = createElement("div", "chart-row", createElement("span"), axis);
  const hasMinimum = rows.some((row) => row.querySelector(".minimum"));
  getElement("chart-title").textContent = CHART_TITLES[measure];
  getElement("chart").replaceChildren(...rows, axisRow, createLegend(results, settings, hasMinimum));
}

function createLegend(results, settings, hasMinimum) {
  const { mode, max_topics: maxTopics = DEFAULT_MAX_TOPICS, max_depth: maxDepth } = settings;
  const legend = createElement("div", "legend", ...results.map(createModelName));
  if (hasMinimum) legend.append(createElement("span", "minimum-key", "Minimum"));
  if (maxDepth) legend.append(createElement("span", "", `Labels below level ${maxDepth} are not topics`));
  const isEligible = (label) =>
    label.score >= label.threshold &&
    label.confidence >= label.min_confidence &&
    label.path.length < (maxDepth ?? Infinity);
  const isCapped = (result) =>
    result.topics.length === maxTopics &&
    result.ranking.some((label) => isEligible(label) && !isTopic(result, label));
  if (mode === "multi" && results.some(isCapped)) {
    legend.append(createElement("span", "", `Only the top ${maxTopics} by score are topics`));
  }
  return legend;
}

function renderRankingTable(results, labelNames) {
  const modelHeaders = results.map((result) => createElement("th", "", createModelName(result)));
  const headerRow = createElement("tr", "", createElement("th", "", "#"), ...modelHeaders);
  const rows = results[0].ranking.slice(0, MAX_VISIBLE_LABELS).map((_, rowIndex) => {
    const cells = results.map((result) => createRankingCell(result, result.ranking[rowIndex], labelNames));
    return createElement("tr", "", createElement("td", "number", `${rowIndex + 1}`), ...cells);
  });
  getElement("ranking").replaceChildren(createElement("thead", "", headerRow), createElement("tbody", "", ...rows));
}

function createRankingCell(result, label, labelNames) {
  if (!label) return createElement("td");
  const isSelected = isTopic(result, label);
  const score = createNumber(label.score);
  const details = `, confidence ${label.confidence.toFixed(2)}${isSelected ? ", topic" : ""}`;
  score.append(createElement("span", "visually-hidden", details));
  const content = createElement("div", "flex-row", createLabelTitle(label, labelNames), score);
  return createElement("td", isSelected ? `topic ${result.colorClass}` : "", content);
}
