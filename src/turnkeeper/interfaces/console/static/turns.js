// A live list of turns. Its filters are kept in the address.

import { get, me } from "./api.js";
import { fill, h, live, redraw } from "./dom.js";
import { empty, turnTable } from "./parts.js";

const STATUSES = ["queued", "running", "waiting", "completed", "merged", "limited", "stopped", "failed"];

export function turns(main, signal, _, query) {
  const field = (name, label) => h("input", { name, type: "search", value: query[name] ?? "", placeholder: label, ariaLabel: label });
  const options = STATUSES.map((status) => h("option", { selected: status === query.status }, status));
  const status = h("select", { name: "status", ariaLabel: "Status" }, h("option", { value: "" }, "Any status"), options);
  const fields = [field("search", "Search messages and answers"), status, field("reason", "Reason"), field("origin", "Origin"), field("session", "Session"), me.role !== "member" && field("user", "User")];
  const filters = h("form.filters", { role: "search" }, fields, h("button", "Filter"));
  const body = h(".card");
  fill(main, h(".title", h("h1", "Turns")), filters, body);

  const address = (wanted) => `#/turns?${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`;
  const draw = ({ data, next }) => {
    const isFiltered = Object.values(query).some(Boolean);
    const nothing = isFiltered ? empty("No turn matches. A search covers the turns that have ended.") : empty("No turns yet. Send one from Chat, or:", 'turnkeeper run "Hello."');
    const newest = query.after && h("a", { href: address({ ...query, after: "" }) }, query.search ? "← Best" : "← Newest");
    redraw(body, data.length ? turnTable(data) : nothing, h(".pager", newest, next && h("a", { href: address({ ...query, after: next }) }, query.search ? "More →" : "Older →")));
  };
  const refresh = live(signal, () => get("v1/turns", { ...query, limit: 50 }), draw);
  filters.onsubmit = status.onchange = (event) => {
    event.preventDefault();
    query = Object.fromEntries([...new FormData(filters)].map(([name, value]) => [name, value.trim()]));
    history.replaceState(null, "", address(query));
    refresh();
  };
}
