// How turns have ended, and what needs a person.

import { get, list, patch, post, remove } from "./api.js";
import { button, fill, h, live, redraw } from "./dom.js";
import { badge, card, counted, dollars, duration, empty, request, rule, time, turnLink } from "./parts.js";

const WINDOWS = { 24: "24 hours", 168: "7 days", 720: "30 days" };
const STATUSES = ["completed", "merged", "stopped", "limited", "failed"];
const limit = 10;

export function overview(main, signal, _, { hours = "24" }) {
  const tab = ([value, label]) => h("a", { href: `#/?hours=${value}`, ariaCurrent: value === hours ? "true" : null }, label);
  const body = h(".overview");
  fill(main, h(".title", h("h1", "Overview"), h(".tabs", Object.entries(WINDOWS).map(tab))), body);
  const load = () =>
    Promise.all([
      get("v1/overview", { hours }),
      get("health", {}, { anyStatus: true }),
      get("v1/approvals"),
      list("v1/turns", { status: "waiting", limit }),
      list("v1/deliveries", { status: "dead", limit }),
      list("v1/tasks", { state: "blocked", limit }),
      list("v1/jobs", { state: "paused", limit }),
      list("v1/pairings"),
    ]);
  live(signal, load, ([totals, health, approvals, ...needs]) =>
    redraw(
      body,
      figures(totals),
      h(".column", chart(totals), attention(...needs), remembered(approvals)),
      h(".column", reasons(totals), checks(health, totals.nodes)),
    ),
  );
}

function figures(totals) {
  const ended = totals.reasons.reduce((sum, one) => sum + one.turns, 0);
  const failed = totals.reasons.reduce((sum, one) => sum + (one.status === "failed") * one.turns, 0);
  const { queued, running, waiting } = totals.open_turns;
  const figure = (label, value, note) => h(".card", h("h2", label), h("p.figure", value), h("p.faint", note));
  return h(
    ".figures",
    figure("Turns ended", ended.toLocaleString(), `${failed.toLocaleString()} failed`),
    figure("Median latency", duration(totals.median_seconds), `about ${duration(totals.p95_seconds)} at the 95th percentile`),
    figure("Spend", dollars(totals.cost_usd), counted(totals.tokens, "token")),
    figure("Queued", queued.toLocaleString(), `${running} running, ${waiting} waiting, ${totals.unsent_deliveries.pending} to deliver`),
  );
}

function chart({ periods, reasons, hours_a_period }) {
  if (!reasons.length) return card("Endings", empty("No turn has ended in this time. Send one from Chat, or:", 'turnkeeper run "Hello."'));
  const total = (period) => Object.values(period.endings).reduce((sum, turns) => sum + turns, 0);
  const highest = Math.max(...periods.map(total));
  const format = hours_a_period < 6 ? { hour: "2-digit", minute: "2-digit" } : { month: "short", day: "numeric" };
  const label = (period) => new Date(period.start).toLocaleString([], format);
  const bar = (period) => {
    const present = STATUSES.filter((status) => period.endings[status]);
    const title = `${label(period)}: ${present.map((status) => `${period.endings[status]} ${status}`).join(", ") || "none"}`;
    const height = (status) => `${(100 * period.endings[status]) / highest}%`;
    return h(".bar", { title, role: "img" }, present.map((status) => h(`.${status}`, { style: { height: height(status) } })));
  };
  const ticks = [periods[0], periods[periods.length >> 1], periods.at(-1)].map((period) => h("span", label(period)));
  const legend = STATUSES.filter((status) => reasons.some((one) => one.status === status)).map((status) => badge(status));
  return card("Endings", h(".axis", h("span", counted(highest, "turn")), h("span", legend)), h(".chart", periods.map(bar)), h(".axis", ticks));
}

function reasons({ reasons }) {
  const row = ({ reason, status, turns }) =>
    h(
      `a.reason.${status}`,
      { href: `#/turns?reason=${reason}` },
      h("span", reason),
      h("span", turns.toLocaleString()),
      h(".meter", { style: { width: `${(100 * turns) / reasons[0].turns}%` } }),
    );
  return card("Top reasons", reasons.length ? reasons.slice(0, 7).map(row) : empty("None yet."));
}

function attention(waiting, dead, blocked, paused, pairings) {
  const item = (id, tag, subject, why, ...actions) =>
    h("li", { id }, h(".what", h("p.heading", tag, subject), why), actions.length > 0 && h(".actions", actions));
  const link = (href, text) => h("a.clip", { href }, text);
  const faint = (text) => h("p.faint", text);
  const items = [
    ...waiting.map((turn) => item(turn.id, badge("waiting", turn.pending.kind), turnLink(turn), request(turn))),
    ...dead.map((one) => {
      const subject = one.turn ? link(`#/turns/${one.turn}`, one.target) : one.target;
      const retry = button("Retry", () => post(`v1/deliveries/${one.id}/retry`));
      return item(one.id, badge("dead", "undelivered"), subject, faint(one.error), retry);
    }),
    ...blocked.map((task) => {
      const unblock = button("Unblock", () => post(`v1/tasks/${task.id}/unblock`));
      return item(task.id, badge("blocked", "blocked task"), link(`#/board/${task.id}`, task.title), faint(task.blocked_for), unblock);
    }),
    ...paused.map((job) => {
      const resume = button("Resume", () => patch(`v1/jobs/${job.id}`, { paused: false }));
      return item(job.id, badge("paused", "paused job"), link(`#/jobs/${job.id}`, job.name), faint(job.paused_for), resume);
    }),
    ...pairings.map(({ code, account }) => {
      const approve = button("Approve", () => post(`v1/pairings/${code}/approve`, {}));
      return item(code, badge("waiting", "pairing"), account, faint(`Approve it only if somebody you know was given the code ${code}.`), approve);
    }),
  ];
  const more = [waiting, dead, blocked, paused].some((found) => found.length === limit);
  return card("Needs a person", items.length ? h("ul.items", items) : empty("Nothing does."), more && faint(`Only the newest ${limit} of each kind are shown.`));
}

function remembered({ data, next }) {
  const item = (one) =>
    h(
      "li",
      { id: one.id },
      h(".what", h("p.heading", one.user, h("span.faint", time(one.created_at))), rule(one)),
      h(".actions", button("Revoke", () => remove(`v1/approvals/${one.id}`))),
    );
  const more = next && h("p.faint", `Only the newest ${data.length} are shown. For all: `, h("code", "turnkeeper approvals list --json"));
  return data.length > 0 && card("Remembered approvals", h("ul.items", data.map(item)), more);
}

function checks(health, nodes) {
  const row = (name, tag, detail) => h("li", h(".what", h("p", name), detail && h("p.faint", detail)), tag);
  return card(
    "Health",
    h(
      "ul.items.tight",
      Object.entries(health.checks ?? {}).map(([name, check]) => row(name, badge(check.status), check.detail)),
      nodes.map((node) => row(node.id, badge("ok", node.leads ? "leader" : "node"), `${node.running} running`)),
    ),
  );
}
