// Signing in, and choosing the page by what follows the #.

import { get, key, me, post } from "./api.js";
import { board, task } from "./board.js";
import { chat } from "./chat.js";
import { fill, h, report } from "./dom.js";
import { job, jobs } from "./jobs.js";
import { overview } from "./overview.js";
import { form } from "./parts.js";
import { turn } from "./turn.js";
import { turns } from "./turns.js";

const PAGES = { "": [overview], turns: [turns, turn], chat: [chat, chat], jobs: [jobs, job], board: [board, task] };
const main = document.querySelector("main");
let leaving = new AbortController();
let identified = null; // the key that `me` describes

function signIn() {
  const input = h("input", { type: "password", required: true, ariaLabel: "API key", placeholder: "API key" });
  const enter = async () => {
    const given = input.value.trim();
    await get("v1/me", {}, { headers: { Authorization: `Bearer ${given}` } }).catch((error) => {
      throw error.status === 401 ? new Error("That is not a key of this gateway.") : error;
    });
    key.set(given);
    show();
  };
  const help = ["Run ", h("code", "turnkeeper console"), " where the gateway runs, for a link that signs in. Or enter ", h("code", "TURNKEEPER_API_KEY")];
  fill(main, h(".card.sign-in", h("h1", "Turnkeeper"), h("p", help, " from the home's .env, or a user's key."), form([input], "Sign in", enter)));
  input.focus();
}

async function redeem(ticket) {
  history.replaceState(null, "", "#/");
  try {
    key.set((await post("console/key", undefined, { Authorization: `Bearer ${ticket}` })).key);
  } catch (error) {
    if (!key.get()) report(error);
  }
}

// If the gateway cannot say, the page reports why, and the next page asks again.
async function identify() {
  const user = await get("v1/me").catch(() => null);
  identified = user && key.get();
  Object.assign(me, user);
  document.querySelector('nav a[href="#/"]').hidden = me.role === "member";
  document.querySelector("#sign-out").textContent = me.role === "owner" ? "Sign out" : `Sign out ${me.name}`;
}

// Null if a % in it begins no escape.
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return null;
  }
}

async function show() {
  if (location.hash.startsWith("#ticket=")) await redeem(location.hash.slice("#ticket=".length));
  leaving.abort();
  leaving = new AbortController();
  document.querySelector("header").hidden = !key.get();
  if (!key.get()) return signIn();
  const { signal } = leaving;
  if (identified !== key.get()) await identify();
  if (signal.aborted) return;
  const [, name = "", id = "", query] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  if (me.role === "member" && !name) return location.replace("#/turns");
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  document.title = `${document.querySelector("nav [aria-current]")?.textContent ?? "Not found"} · Turnkeeper`;
  report(null);
  fill(main).focus({ preventScroll: true });
  const page = Object.hasOwn(PAGES, name) && PAGES[name][id ? 1 : 0];
  const subject = decoded(id);
  if (page && subject !== null) page(main, signal, subject, Object.fromEntries(new URLSearchParams(query)));
  else fill(main, h("h1", "There is no such page"));
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").onclick = () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
};
document.querySelector("#sign-out").onclick = () => {
  key.forget();
  show();
};
addEventListener("hashchange", show);
show();
