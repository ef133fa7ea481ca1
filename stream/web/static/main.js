// Entry point: initialises the page and switches between its two views.

import { fetchJson } from "./api.js";
import { initClassifyView } from "./classify-view.js";
import { getElement } from "./dom.js";
import { startLiveFeed, stopLiveFeed } from "./live-view.js";

const TENANT_REFRESH_INTERVAL_MS = 5000;

let previousTenantsJson = null;

const isLiveView = () => location.hash === "#live";

// Replace the options of `select` with `options`, a list of [label, value] pairs, and keep the selected value.
function replaceOptions(select, options) {
  const selectedValue = select.value;
  select.replaceChildren();
  for (const [label, value] of options) select.append(new Option(label, value, false, value === selectedValue));
}

async function refreshTenants() {
  const { tenants } = await fetchJson("v1/taxonomies");
  const tenantsJson = JSON.stringify(tenants);
  if (tenantsJson === previousTenantsJson) return;
  previousTenantsJson = tenantsJson;
  const liveTenantSelect = getElement("live-tenant");
  const previousLiveTenant = liveTenantSelect.value;
  const options = tenants.map((tenant) => [tenant, tenant]);
  replaceOptions(getElement("tenant"), [["My own labels", ""], ...options]);
  replaceOptions(liveTenantSelect, options);
  if (isLiveView() && liveTenantSelect.value !== previousLiveTenant) startLiveFeed();
}

function showCurrentView() {
  getElement("classify-view").hidden = isLiveView();
  getElement("live-view").hidden = !isLiveView();
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", (link.hash === "#live") === isLiveView() ? "page" : "false");
  }
  if (isLiveView()) startLiveFeed();
  else stopLiveFeed();
}

addEventListener("hashchange", showCurrentView);
showCurrentView();
try {
  const [{ models }] = await Promise.all([fetchJson("v1/models"), refreshTenants()]);
  initClassifyView(models);
  // Ignore refresh errors: each view reports its own connection errors.
  setInterval(() => {
    if (!document.hidden) refreshTenants().catch(() => {});
  }, TENANT_REFRESH_INTERVAL_MS);
} catch (error) {
  getElement("page-error").textContent = `${error.message} Reload the page to retry.`;
}
