// The "Live" view: lists a tenant's topic events as they are published, and counts them by topic.

import { resolveUrl } from "./api.js";
import { createBar, createChips, createElement, getElement } from "./dom.js";

const MAX_VISIBLE_EVENTS = 50;
const MAX_VISIBLE_TOPICS = 20;
const RECONNECT_DELAY_MS = 2000;

const tenantSelect = getElement("live-tenant");
const pauseButton = getElement("pause");
const connectionStatus = getElement("connection");
const eventList = getElement("events");

let eventSource = null;
let reconnectTimer = null;
let isPaused = false;
let feedState = null;

tenantSelect.addEventListener("change", startLiveFeed);
pauseButton.addEventListener("click", () => {
  isPaused = !isPaused;
  pauseButton.textContent = isPaused ? "Resume the list" : "Pause the list";
  renderFeed();
});

// Reset the counts and the event list, and subscribe to the selected tenant.
export function startLiveFeed() {
  feedState = { eventCount: 0, topicCounts: new Map(), eventItems: [] };
  eventList.replaceChildren();
  renderFeed();
  openEventSource();
}

export function stopLiveFeed() {
  eventSource?.close();
  clearTimeout(reconnectTimer);
}

function setConnectionStatus(message, className) {
  connectionStatus.textContent = message;
  connectionStatus.className = className;
}

function openEventSource() {
  stopLiveFeed();
  if (!tenantSelect.value) return setConnectionStatus("No tenant has a taxonomy yet", "disconnected");
  eventSource = new EventSource(resolveUrl(`v1/live/${encodeURIComponent(tenantSelect.value)}`));
  eventSource.onopen = () => setConnectionStatus("Connected", "connected");
  eventSource.onerror = () => {
    setConnectionStatus("Disconnected; retrying", "disconnected");
    // Reconnect explicitly, because EventSource does not retry after an HTTP error status.
    stopLiveFeed();
    reconnectTimer = setTimeout(openEventSource, RECONNECT_DELAY_MS);
  };
  eventSource.onmessage = ({ data }) => applyUpdate(JSON.parse(data));
}

function applyUpdate({ total, counts, recent }) {
  feedState.eventCount += total;
  for (const { id, name, count } of counts) {
    feedState.topicCounts.set(id, { id, name, count: count + (feedState.topicCounts.get(id)?.count ?? 0) });
  }
  const newItems = recent.reverse().map(createEventItem);
  feedState.eventItems = [...newItems, ...feedState.eventItems].slice(0, MAX_VISIBLE_EVENTS);
  renderFeed();
}

function createEventItem(event) {
  const excerpt = Object.assign(createElement("p", "excerpt", event.excerpt), { dir: "auto" });
  const eventId = createElement("span", "hint event-id", event.id);
  return createElement("li", "", excerpt, createElement("div", "flex-row", createChips(event), eventId));
}

// Create the row of one topic. It shows the topic's id if another topic in `topCounts` has the same name.
function createCountItem({ id, name, count }, topCounts) {
  const hasSharedName = topCounts.some((other) => other.name === name && other.id !== id);
  const idText = hasSharedName ? createElement("small", "", id) : "";
  const title = createElement("span", "title", idText, createElement("bdi", "", name));
  const countText = createElement("span", "number", count.toLocaleString("en"));
  const caption = createElement("div", "flex-row", title, countText);
  return createElement("li", "", caption, createBar(count / topCounts[0].count));
}

function renderFeed() {
  const { eventCount, topicCounts, eventItems } = feedState;
  const topCounts = [...topicCounts.values()].sort((a, b) => b.count - a.count).slice(0, MAX_VISIBLE_TOPICS);
  getElement("total").textContent = `${eventCount.toLocaleString("en")} ${eventCount === 1 ? "event" : "events"}`;
  getElement("counts").replaceChildren(...topCounts.map((entry) => createCountItem(entry, topCounts)));
  if (!isPaused) eventList.replaceChildren(...eventItems);
  getElement("events-placeholder").hidden = eventList.childElementCount > 0;
}
