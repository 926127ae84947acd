// The task board, and one task.

import { create, get, me, patch, post } from "./api.js";
import { button, fill, h, live, redraw } from "./dom.js";
import { markdown, parse } from "./markdown.js";
import { badge, card, counted, empty, form, time, turnTable } from "./parts.js";

const COLUMNS = ["triage", "todo", "ready", "running", "blocked", "done"];

const unblock = ({ id, state }) =>
  ["blocked", "triage"].includes(state) && button(state === "triage" ? "Start" : "Unblock", () => post(`v1/tasks/${id}/unblock`));

export function board(main, signal) {
  const title = h("input", { required: true, placeholder: "What is to be done?", ariaLabel: "A new task" });
  const columns = h(".board");
  fill(main, h(".title", h("h1", "Board"), form([title], "Add task", () => create("v1/tasks", { title: title.value }))), columns);
  const load = () => Promise.all(COLUMNS.map((state) => get("v1/tasks", { state, limit: 25 })));
  live(signal, load, (pages) =>
    redraw(
      columns,
      pages.map(({ data, next }, place) => {
        const heading = h("h2", badge(COLUMNS[place]), h("span.faint", `${data.length}${next ? "+" : ""}`));
        return h("section", { ariaLabel: COLUMNS[place] }, heading, data.length ? data.map(tile) : h("p.faint.none", "None"));
      }),
    ),
  );
}

function tile(task) {
  const notes = [
    task.user !== me.name && task.user,
    task.assignee,
    task.repeats > 0 && counted(task.repeats, "failed turn"),
    task.runs.length > 0 && counted(task.runs.length, "run"),
    task.state === "todo" && `waits for ${counted(task.parents.length, "task")}`,
  ];
  const link = h("a", { href: `#/board/${task.id}` }, task.title.slice(0, 200));
  const why = task.state === "blocked" && h("p", task.blocked_for?.slice(0, 200));
  return h(".card.tile", { id: task.id }, link, why, h("p.faint", notes.filter(Boolean).join(" · ")), h(".actions", unblock(task)));
}

export function task(main, signal, id) {
  const path = `v1/tasks/${encodeURIComponent(id)}`;
  live(signal, () => get(path), async (task) => {
    await parse([task.body, task.result]);
    if (signal.aborted) return; // `main` holds another page by now
    const links = (page, ids) => ids.map((one) => h("p", h("a.id", { href: `#/${page}/${one}` }, one)));
    const archive = task.state !== "archived" && button("Archive", () => patch(path, { state: "archived" }));
    const comments = task.comments.map((one) => h("li", h(".what", h("p.faint", one.author, ", ", time(one.created_at)), h("p.lines", one.text))));
    const input = h("input", { name: "comment", required: true, ariaLabel: "A comment", placeholder: "The next run reads this" });
    const comment = () => create(`${path}/comments`, { text: input.value });
    redraw(
      main,
      h(".title", h("h1", task.title), h(".actions", badge(task.state), unblock(task), archive)),
      task.state === "blocked" && h("p.notice.blocked", task.blocked_for),
      task.body && card("Details", markdown(task.body)),
      task.parents.length > 0 && card("Waits for", links("board", task.parents)),
      task.failed_turns.length > 0 && card("Latest failed turns", links("turns", task.failed_turns)),
      task.result && card(task.state === "done" ? "Result" : "So far", markdown(task.result)),
      card("Runs", task.runs.length ? turnTable(task.runs.toReversed()) : empty("It has not run yet.")),
      card("Comments", h("ul.items", comments), form([input], "Comment", comment)),
    );
  });
}
