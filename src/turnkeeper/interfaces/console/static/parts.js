// What several pages show alike.

import { download, me, post } from "./api.js";
import { attempt, button, h } from "./dom.js";

export const badge = (status, text = status) => h(`span.badge.${status.replaceAll(" ", "-")}`, text);

export const ending = (turn) =>
  badge(turn.status, turn.reason && turn.reason !== "answered" ? `${turn.status} · ${turn.reason}` : turn.status);

export const delivered = (deliveries) => deliveries.map((one) => badge(one.status, `${one.target} · ${one.status}`));

export const card = (title, ...children) => h("section.card", h("h2", title), children);

export const empty = (text, command) => h("p.empty", text, command && h("code", command));

export const turnLink = (turn) => h("a.clip", { href: `#/turns/${turn.id}` }, turn.input.slice(0, 200) || "(a file)");

export const files = ({ files, captions }) =>
  files.map((file) => h(".actions.file", button(`Download ${file.filename}`, () => download(file)), captions?.[file.id]));

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const dollars = (cost) => (cost === null ? "–" : `$${cost.toFixed(cost < 1 ? 3 : 2)}`);

export function duration(seconds) {
  if (seconds === null) return "–";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const took = (turn) => duration(turn.ended_at && (new Date(turn.ended_at) - new Date(turn.created_at)) / 1000);

export function time(instant) {
  const date = new Date(instant);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const text = date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit" });
  return h("time", { dateTime: instant, title: date.toLocaleString() }, text);
}

// On a phone each row becomes a block, and the first cell its title.
export const table = (headers, rows) =>
  h(
    "table.records",
    h("thead", h("tr", headers.map((header) => h("th", { scope: "col" }, header)))),
    h("tbody", rows.map(([id, ...cells]) => h("tr", { id }, cells.map((cell) => h("td", cell))))),
  );

export const from = ({ origin, user }) => (user === me.name ? origin : `${origin}, ${user}`);

// Two users' sessions can have one name. A group's session is known by its name alone.
export const whose = ({ user, group }) => (group || user === me.name ? {} : { user });

export function chatAddress(session, thing) {
  const query = String(new URLSearchParams(whose(thing)));
  return `#/chat/${encodeURIComponent(session)}${query && `?${query}`}`;
}

export const turnTable = (turns) =>
  table(
    ["Message", "Ending", "From", "Accepted", "Took", "Cost"],
    turns.map((turn) => {
      const undelivered = delivered(turn.deliveries.filter((one) => one.status !== "sent"));
      const message = [turnLink(turn), turn.snippet && h("p.faint", turn.snippet)];
      const cells = [message, [ending(turn), undelivered], from(turn), time(turn.created_at)];
      return [turn.id, ...cells, took(turn), dollars(turn.usage.cost_usd)];
    }),
  );

export const notice = (turn) =>
  turn.notice &&
  h(
    `.notice.${turn.status}`,
    h("p", ending(turn), " ", turn.notice),
    turn.error && turn.error.message !== turn.notice && h("pre", turn.error.message),
  );

// Characters that cannot be seen, or that reorder text, must not hide a part of what is approved.
const spelledOut = (text) => text.replace(/(?![\n\t])\p{C}/gu, (one) => `\\u{${one.codePointAt(0).toString(16)}}`);

export const rule = ({ kind, value, folder }) =>
  h("pre", h("span.faint", spelledOut(folder ? `${kind}, in ${folder}: ` : `${kind}: `)), spelledOut(value));

export function request(turn) {
  const { id, kind, prompt, rules = [], needs_admin } = turn.pending;
  const decide = (verdict) => post(`v1/turns/${turn.id}/decision`, { pending: id, ...verdict });
  if (kind === "question") {
    const input = h("input", { name: id, required: true, ariaLabel: "Your answer" });
    return h(".request", { id }, h("p.lines", prompt), form([input], "Answer", () => decide({ answer: input.value })));
  }
  const [question, ...call] = spelledOut(prompt).split("\n");
  const reason = h("input", { name: id, ariaLabel: "Reason for a denial", placeholder: "Why not? The model is told (optional)" });
  const mayApprove = !(needs_admin && me.role === "member");
  const offersAlways = mayApprove && rules.length > 0;
  return h(
    ".request",
    { id },
    h("p", turn.user === me.name ? question : `For ${turn.user}: ${question}`),
    h("pre", call.join("\n")),
    offersAlways && [h("p.faint", "Always remembers:"), rules.map(rule)],
    h(
      ".actions",
      mayApprove ? button("Approve", () => decide({ approve: true }), "primary") : h("p.faint", "Only an admin can approve this."),
      offersAlways && button("Always", () => decide({ approve: true, always: true })),
    ),
    form([reason], "Deny", () => decide({ approve: false, answer: reason.value }), "plain"),
  );
}

export function form(fields, label, action, kind = "primary") {
  const submit = h(`button.${kind}`, label);
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(submit, async () => {
      await action();
      event.target.reset();
    });
  };
  return h("form.actions", { onsubmit }, fields, submit);
}
