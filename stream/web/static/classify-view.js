// The "Try it" view: sends the form's text and labels to /v1/classify, and renders the results.

import { fetchJson } from "./api.js";
import { createElement, getElement } from "./dom.js";
import { formatLabelLines, parseLabelLines } from "./labels.js";
import { applyMinimum, initMinimumControl, resetMinimum, showModelDefault } from "./minimum-control.js";
import { renderResults } from "./scores.js";

const COLOR_COUNT = 5;
const MAX_RANKED_LABELS = 20000; // The API's limit, which covers every label of the largest taxonomy.

const form = getElement("form");
const textInput = getElement("text");
const labelsInput = getElement("labels");
const tenantSelect = getElement("tenant");
const modelOptions = getElement("models");
const modeSelect = getElement("mode");
const resultsPanel = getElement("results");

let loadedTenant = null; // The selected tenant's name, taxonomy and unedited labelsText.
let savedLabelsText = ""; // The user's own labels, restored when the tenant is deselected.
let abortController = null;

export function initClassifyView(modelNames) {
  modelOptions.replaceChildren(...modelNames.map(createModelOption));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await updateResults(classifyText);
    if (resultsPanel.getBoundingClientRect().top > innerHeight / 2) resultsPanel.scrollIntoView();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  initMinimumControl(() => updateResults(classifyText));
  for (const control of [modeSelect, modelOptions]) {
    control.addEventListener("change", () => updateResults(classifyText));
  }
  tenantSelect.addEventListener("change", () => updateResults(loadTenantAndClassify));
  updateResults(classifyText);
}

function createModelOption(modelName, index) {
  const checkbox = Object.assign(createElement("input"), { type: "checkbox", value: modelName, checked: index === 0 });
  checkbox.dataset.colorClass = `color-${index % COLOR_COUNT}`;
  return createElement("label", checkbox.dataset.colorClass, checkbox, modelName);
}

// Abort the pending request, call `fetchResults`, and render its results and errors. The previous results are hidden
// even if it fails, because they belong to different input.
async function updateResults(fetchResults) {
  abortController?.abort();
  abortController = new AbortController();
  const { signal } = abortController;
  resultsPanel.setAttribute("aria-busy", "true");
  const toFailure = (error) => ({ results: [], errors: [error.message] });
  const { results, errors, settings } = await fetchResults(signal).catch(toFailure);
  if (signal.aborted) return;
  renderResults(results, settings);
  if (results.length) showModelDefault(results[0].ranking, settings);
  getElement("classify-error").textContent = errors.join("\n");
  getElement("results-placeholder").hidden = results.length + errors.length > 0;
  resultsPanel.setAttribute("aria-busy", "false");
}

async function loadTenantAndClassify(signal) {
  if (!loadedTenant) savedLabelsText = labelsInput.value;
  const name = tenantSelect.value;
  if (name) {
    const taxonomy = await fetchJson(`v1/taxonomies/${encodeURIComponent(name)}`, null, signal).catch((error) => {
      // Revert the selection, because labelsInput still contains the previous labels.
      if (tenantSelect.value === name) tenantSelect.value = loadedTenant?.name ?? "";
      throw error;
    });
    labelsInput.value = formatLabelLines(taxonomy)
      .map(([line]) => line)
      .join("\n");
    loadedTenant = { name, taxonomy, labelsText: labelsInput.value };
  } else {
    labelsInput.value = savedLabelsText;
    loadedTenant = null;
  }
  labelsInput.scrollTo(0, 0);
  modeSelect.value = loadedTenant?.taxonomy.mode ?? "multi";
  resetMinimum();
  return classifyText(signal);
}

// Return the request's `tenant` field if the loaded taxonomy is unedited, and otherwise its `taxonomy` field.
function buildTaxonomyField(settings, hasOverride) {
  const baseTaxonomy = loadedTenant?.taxonomy;
  const hasSameLabels = labelsInput.value === loadedTenant?.labelsText;
  if (hasSameLabels && !hasOverride && settings.mode === baseTaxonomy.mode) return { tenant: loadedTenant.name };
  const labels = hasSameLabels ? baseTaxonomy.labels : parseLabelLines(labelsInput.value, baseTaxonomy);
  return { taxonomy: { ...settings, labels } };
}

// Classify the text with each selected model, and return the results, the error messages and the taxonomy's settings.
async function classifyText(signal) {
  const checkboxes = [...form.querySelectorAll("input[type=checkbox]:checked")];
  const baseSettings = { ...loadedTenant?.taxonomy, mode: modeSelect.value };
  const overrides = applyMinimum(baseSettings);
  const settings = { ...baseSettings, ...overrides };
  if (!textInput.value.trim()) throw new Error("Enter a text.");
  if (!labelsInput.value.trim()) throw new Error("Enter at least one label.");
  if (!checkboxes.length) throw new Error("Select at least one model.");
  const taxonomyField = buildTaxonomyField(settings, Object.keys(overrides).length > 0);
  const request = { texts: [textInput.value], ranking: MAX_RANKED_LABELS, ...taxonomyField };
  const results = [];
  const errors = [];
  for (const { value: modelName, dataset } of checkboxes) {
    const startTimeMs = performance.now();
    try {
      const [result] = (await fetchJson("v1/classify", { ...request, model: modelName }, signal)).results;
      const latencyMs = Math.round(performance.now() - startTimeMs);
      results.push({ ...result, modelName, colorClass: dataset.colorClass, latencyMs });
    } catch (error) {
      errors.push(checkboxes.length > 1 ? `${modelName}: ${error.message}` : error.message);
    }
  }
  return { results, errors, settings };
}
