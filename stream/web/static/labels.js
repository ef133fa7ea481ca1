// Converts a taxonomy's labels to and from editable lines of the form "Parent > Name | description".

const collapseWhitespace = (text) => text.replace(/\s+/g, " ");

// Return a [line, label] pair for each label of `taxonomy`.
export function formatLabelLines(taxonomy) {
  const labelsById = new Map(taxonomy.labels.map((label) => [label.id, label]));
  const formatPath = (label) =>
    (label.parent ? `${formatPath(labelsById.get(label.parent))} > ` : "") + collapseWhitespace(label.name);
  return taxonomy.labels.map((label) => [
    formatPath(label) + (label.description?.trim() ? ` | ${collapseWhitespace(label.description.trim())}` : ""),
    label,
  ]);
}

function parseLine(line) {
  const [pathText, ...descriptionParts] = line.split(" | ");
  return {
    path: pathText.split(" > ").map((name) => name.trim()),
    description: descriptionParts.join(" | ").trim(),
  };
}

// Parse `text` into labels. A label that exists in `baseTaxonomy` keeps the fields that a line does not contain:
// id, keywords, examples, exclude, threshold and fallback.
export function parseLabelLines(text, baseTaxonomy) {
  const baseEntries = baseTaxonomy ? formatLabelLines(baseTaxonomy) : [];
  const baseLabelsByLine = new Map(baseEntries);
  const baseLabelsByPath = new Map(baseEntries.map(([line, label]) => [parseLine(line).path.join(" > "), label]));
  const baseLabelsById = new Map(baseEntries.map(([, label]) => [label.id, label]));
  const labelsById = new Map();

  function addLabelWithAncestors(label) {
    if (!label || labelsById.has(label.id)) return;
    addLabelWithAncestors(baseLabelsById.get(label.parent));
    labelsById.set(label.id, label);
  }

  function addLabelAtPath(path) {
    const pathText = path.join(" > ");
    const label = baseLabelsByPath.get(pathText) ?? {
      id: pathText,
      name: path.at(-1),
      parent: path[1] && addLabelAtPath(path.slice(0, -1)).id,
    };
    addLabelWithAncestors(label);
    return label;
  }

  let lines = text.trim().split("\n");
  const isCommaSeparated = lines.length === 1 && !/ [>|] /.test(lines[0]) && !baseLabelsByLine.has(lines[0]);
  if (isCommaSeparated) lines = lines[0].split(",");
  for (const line of lines.map((line) => line.trim()).filter(Boolean)) {
    if (baseLabelsByLine.has(line)) {
      addLabelWithAncestors(baseLabelsByLine.get(line));
    } else {
      const { path, description } = parseLine(line);
      const label = addLabelAtPath(path);
      labelsById.set(label.id, { ...label, description: description || undefined });
    }
  }
  return [...labelsById.values()];
}
