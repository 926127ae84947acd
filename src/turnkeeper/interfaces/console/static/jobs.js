// Jobs, and each one's runs.

import { create, get, list, me, patch } from "./api.js";
import { button, h, live, redraw } from "./dom.js";
import { badge, card, counted, delivered, empty, ending, table, time, turnTable } from "./parts.js";

const nextRun = (job) => (job.next_run_at ? time(job.next_run_at) : badge(job.state));

function actions({ id, state, paused }) {
  const toggle = state !== "done" && button(paused ? "Resume" : "Pause", () => patch(`v1/jobs/${id}`, { paused: !paused }));
  return h(".actions", button("Run now", () => create(`v1/jobs/${id}/run`)), toggle);
}

export function jobs(main, signal, _, { after }) {
  const row = (job) => [
    job.id,
    [h("a.clip", { href: `#/jobs/${job.id}` }, job.name), job.user !== me.name && h("p.faint", job.user)],
    job.schedule,
    nextRun(job),
    job.last_run ? ending(job.last_run) : "no run yet",
    job.last_deliveries.length ? delivered(job.last_deliveries) : "none",
    actions(job),
  ];
  const headers = ["Job", "Schedule", "Next run", "Last ending", "Last delivery", "Actions"];
  const nothing = () => empty("No jobs yet. Ask for one in a chat, or:", 'turnkeeper cron add "every day at 9am" "PROMPT"');
  const draw = ({ data, next }) => {
    const pager = h(".pager", after && h("a", { href: "#/jobs" }, "← Newest"), next && h("a", { href: `#/jobs?after=${next}` }, "Older →"));
    redraw(main, h(".title", h("h1", "Jobs")), h(".card", data.length ? table(headers, data.map(row)) : nothing(), pager));
  };
  live(signal, () => get("v1/jobs", { limit: 50, after }), draw);
}

export function job(main, signal, id) {
  const path = `v1/jobs/${encodeURIComponent(id)}`;
  const load = () => Promise.all([get(path), list(`${path}/runs`, { limit: 50 })]);
  live(signal, load, ([job, runs]) => {
    const facts = {
      For: job.group ?? job.user,
      Schedule: `${job.schedule} (${job.timezone})`,
      "Next run": nextRun(job),
      "Delivers to": job.deliver.join(", ") || "nobody",
      ...Object.fromEntries(Object.entries({ Tools: job.tools, Hosts: job.hosts, "Draws on": job.context_from }).filter(([, list]) => list?.length).map(([name, list]) => [name, list.join(", ")])),
      Skipped: counted(job.skipped, "firing"),
      "Failures in a row": `${job.failures}`,
    };
    const all = runs.length === 50 && h(".pager", h("a", { href: `#/turns?${new URLSearchParams({ session: job.session })}` }, "All runs →"));
    redraw(
      main,
      h(".title", h("h1", job.name), actions(job)),
      job.paused_for && h("p.notice.paused", job.paused_for),
      h("dl.card.facts", Object.entries(facts).map(([name, value]) => h("div", h("dt", name), h("dd", value)))),
      job.script && card("Script", h("pre", job.script)),
      job.prompt && card("Prompt", h("p.lines", job.prompt)),
      card("Runs", runs.length ? turnTable(runs) : empty("It has not run yet."), all),
    );
  });
}
