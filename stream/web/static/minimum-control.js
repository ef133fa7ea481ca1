// The slider for the minimum that decides the topics: min_confidence, or the threshold of a taxonomy that has one.

import { getElement } from "./dom.js";

const FIELD_BY_MEASURE = { confidence: "min_confidence", score: "threshold" };

const slider = getElement("minimum");
const resetButton = getElement("minimum-reset");

let taxonomy = { mode: "multi" }; // The taxonomy's settings, without the override.
let override = null; // Set when the user moves the slider, which rounds a taxonomy's value to 0.01.
let modelDefault = null; // The default min_confidence of the first selected model, once a response has shown it.

// Return "score" if the threshold in the taxonomy `settings` decides its topics, and otherwise "confidence".
export const getMeasure = (settings) =>
  settings.mode === "multi" && "threshold" in settings && !("min_confidence" in settings) ? "score" : "confidence";

// Single mode returns the best label at any confidence, unless the taxonomy sets a minimum.
const hasMinimum = () => taxonomy.mode === "multi" || "min_confidence" in taxonomy;

// Call `onChange` whenever the user sets or resets the minimum.
export function initMinimumControl(onChange) {
  slider.addEventListener("input", () => {
    override = slider.valueAsNumber;
    renderControl();
  });
  slider.addEventListener("change", onChange);
  resetButton.addEventListener("click", () => {
    resetMinimum();
    slider.focus();
    onChange();
  });
}

export function resetMinimum() {
  override = null;
  renderControl();
}

// Show the minimum of the taxonomy `settings`, and return the fields that the user has overridden.
export function applyMinimum(settings) {
  taxonomy = settings;
  renderControl();
  return override !== null && hasMinimum() ? { [FIELD_BY_MEASURE[getMeasure(taxonomy)]]: override } : {};
}

// Read the model's default from `ranking`, which was computed with the taxonomy `settings`.
export function showModelDefault(ranking, settings) {
  if ("min_confidence" in settings) return;
  modelDefault = ranking.find((label) => label.min_confidence)?.min_confidence ?? null;
  renderControl();
}

function renderControl() {
  const measure = getMeasure(taxonomy);
  const value = hasMinimum() ? (override ?? taxonomy[FIELD_BY_MEASURE[measure]] ?? modelDefault) : null;
  getElement("minimum-label").textContent = `Min. ${measure}`;
  getElement("minimum-value").textContent = value?.toFixed(2) ?? "–";
  slider.value = value ?? 0;
  slider.disabled = !hasMinimum();
  resetButton.disabled = override === null || !hasMinimum();
}
