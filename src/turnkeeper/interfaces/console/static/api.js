// The public HTTP API. The key goes only in the Authorization header, and is kept for this tab alone.

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 if nothing answered
  }
}

export const key = {
  get: () => sessionStorage.getItem("key"),
  set: (value) => sessionStorage.setItem("key", value),
  forget: () => sessionStorage.removeItem("key"),
};

// Whose key it is, once that is known.
export const me = { name: "owner", role: "owner" };

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export const randomName = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

async function send(path, { method = "GET", body, headers, signal, anyStatus } = {}) {
  let response;
  try {
    const all = { Authorization: `Bearer ${key.get()}`, ...headers };
    response = await fetch(path, { method, headers: all, body: body instanceof FormData ? body : body && JSON.stringify(body), signal });
  } catch {
    throw new ApiError(0, "The gateway cannot be reached. Is `turnkeeper serve` running?");
  }
  if (response.ok || anyStatus) return response;
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.error?.message ?? `The gateway answered HTTP ${response.status}.`);
}

export async function get(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return (await send(given.length ? `${path}?${new URLSearchParams(given)}` : path, options)).json();
}

export const list = async (path, query) => (await get(path, query)).data;

export const post = async (path, body, headers) => (await send(path, { method: "POST", body, headers })).json();

// For a POST that creates something. Until one is confirmed, sending it again uses the same key, so it makes no second one.
const unconfirmed = new Map();

export async function create(path, body) {
  const request = JSON.stringify([path, body]);
  if (!unconfirmed.has(request)) unconfirmed.set(request, randomName());
  const made = await post(path, body, { "Idempotency-Key": unconfirmed.get(request) });
  unconfirmed.delete(request);
  return made;
}

export const patch = async (path, body) => (await send(path, { method: "PATCH", body })).json();

export function upload(file, user) {
  const form = new FormData();
  if (user) form.append("user", user);
  form.append("expires_after[seconds]", "3600"); // The turn keeps its own copy.
  form.append("file", file);
  return post("v1/files", form);
}

// The type is dropped, so that the browser saves the file and never opens it as a page of this origin.
export async function download({ id, filename }) {
  const content = await (await send(`v1/files/${encodeURIComponent(id)}/content`)).blob();
  const href = URL.createObjectURL(content.slice(0, content.size, "application/octet-stream"));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const remove = (path) => send(path, { method: "DELETE" });

// A turn's events, up to its ending. A broken stream is taken up where it stopped.
export async function* events(turn, signal) {
  let last = "";
  while (!signal.aborted) {
    try {
      const response = await send(`v1/turns/${turn}/events`, { signal, headers: { "Last-Event-ID": last } });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", read; !(read = await reader.read()).done; ) {
        const blocks = (rest + read.value).split("\n\n");
        rest = blocks.pop();
        for (const block of blocks.filter((one) => !one.startsWith(":"))) {
          const [id, name, data] = block.split("\n").map((line) => line.slice(line.indexOf(": ") + 2));
          last = id;
          yield { name, data: JSON.parse(data) };
          if (name === "turn.ended") return;
        }
      }
    } catch (error) {
      if (error.status === 401 || error.status === 404) return;
    }
    await pause(1000);
  }
}
