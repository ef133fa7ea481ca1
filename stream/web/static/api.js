// HTTP client for the worker's API.

// Resolve `path` against the page's URL, so that a proxy can serve the page under a path prefix. The base leaves out
// the user name and password, because fetch rejects a URL that contains credentials.
export const resolveUrl = (path) => new URL(path, location.origin + location.pathname);

// Send a GET request to `path`, or a POST request if `body` is set, and return the parsed JSON response.
export async function fetchJson(path, body, signal) {
  const postOptions = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(resolveUrl(path), { signal, ...postOptions }).catch(() => {
    throw new Error("Cannot connect to the worker. Check that it is running.");
  });
  const responseBody = await response.json().catch(() => null);
  if (!response.ok || !responseBody) {
    throw new Error(responseBody?.message ?? `The worker responded with HTTP status ${response.status}.`);
  }
  return responseBody;
}
