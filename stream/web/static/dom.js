// DOM helpers. Strings are inserted only as text nodes, so user input is never parsed as HTML.

const FLAG_DESCRIPTIONS = {
  truncated: "Truncated: only the start of the text was scored",
  unreadable: "Not scored: the model does not read this language",
  no_content: "Not scored: the text has no subject, only a greeting, thanks, markup or links",
};

export const getElement = (id) => document.getElementById(id);

export function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// Create a horizontal bar that is filled to `fraction` (0 to 1) of its width.
export function createBar(fraction, className = "") {
  const fill = createElement("span", `fill ${className}`);
  fill.style.width = `${fraction * 100}%`;
  return createElement("span", "track", fill);
}

export const createNumber = (value) => createElement("span", "number", value.toFixed(2));

function createTopicChip({ name, confidence, score }) {
  const chip = createElement("span", "chip", createElement("bdi", "", name), " ", createNumber(confidence));
  chip.title = `Confidence ${confidence.toFixed(2)}, score ${score.toFixed(2)}`;
  return chip;
}

// Create a chip for each of a result's `topics` and `flags`.
export function createChips({ topics, flags }) {
  return createElement(
    "div",
    "chips",
    ...topics.map(createTopicChip),
    ...(topics.length ? [] : [createElement("span", "chip no-topic", "No topic")]),
    ...flags.map((flag) => createElement("span", "chip flag", FLAG_DESCRIPTIONS[flag] ?? flag)),
  );
}
