const patienceMs = 20_000;

/**
 * Reads one of the admin port's JSON routes.
 * @param {string} route
 * @param {Record<string, string>} query
 * @returns {Promise<any>}
 */
export async function get(route, query = {}) {
  // A proxy may serve the page under a path. A login in the page's address must not reach fetch, which refuses one.
  const url = new URL(`api/${route}`, location.origin + location.pathname);
  url.search = new URLSearchParams(query).toString();
  const response = await fetch(url, { signal: AbortSignal.timeout(patienceMs) });
  if (!response.ok) throw new Error((await response.text()).trim() || response.statusText);
  return response.json();
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
