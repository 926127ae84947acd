// One turn: its ending, its deliveries, and a waterfall of all that it did.

import { get, list, post } from "./api.js";
import { button, h, live, redraw } from "./dom.js";
import { markdown, parse } from "./markdown.js";
import { badge, card, chatAddress, counted, dollars, duration, ending, files, from, notice, request, time, took } from "./parts.js";

const KINDS = { nudged: "gate", briefed: "plugin", compactionfailed: "compaction failed" };

export function turn(main, signal, id) {
  const path = `v1/turns/${encodeURIComponent(id)}`;
  const load = () => Promise.all([get(path), list(`${path}/timeline`)]);
  live(signal, load, async ([turn, spans]) => {
    await parse([turn.answer?.text]);
    if (signal.aborted) return; // `main` holds another page by now
    redraw(
      main,
      h(".title", h("h1", "Turn ", h("span.faint.id", turn.id)), h(".actions", ending(turn), !turn.reason && button("Stop", () => post(`${path}/stop`)))),
      facts(turn),
      card("Message", h("p.lines", turn.input)),
      turn.pending && card("Waiting for you", request(turn)),
      (turn.answer || turn.notice) && card(turn.answer ? `Answer (${turn.answer.kind})` : "No answer", turn.answer && [markdown(turn.answer.text), files(turn.answer)], notice(turn)),
      turn.deliveries.length > 0 && card("Deliveries", h("ul.items", turn.deliveries.map(delivery))),
      card("Timeline", waterfall(spans)),
    );
  });
}

function facts(turn) {
  const { input_tokens, output_tokens, cost_usd } = turn.usage;
  const known = {
    Session: h("a", { href: chatAddress(turn.session, turn) }, turn.session),
    From: [from(turn), ", ", time(turn.created_at)],
    Took: took(turn),
    Work: `${counted(turn.model_calls, "model call")}, ${counted(turn.tool_calls, "tool call")}`,
    Tokens: `${input_tokens.toLocaleString()} in, ${output_tokens.toLocaleString()} out`,
    Cost: cost_usd === null ? "unknown" : dollars(cost_usd),
    Attempts: turn.attempts > 1 && turn.attempts,
    Joined: turn.merged_into && h("a", { href: `#/turns/${turn.merged_into}` }, turn.merged_into),
  };
  return h("dl.card.facts", Object.entries(known).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))));
}

function delivery({ id, target, status, attempts }) {
  const retry = ["dead", "pending"].includes(status) && button("Retry", () => post(`v1/deliveries/${id}/retry`));
  return h("li", { id }, h(".what", h("p.heading", badge(status), target, h("span.faint", counted(attempts, "attempt")))), h(".actions", retry));
}

function waterfall(spans) {
  const whole = Math.max(...spans.map((span) => span.end), 0.001);
  const share = (seconds) => `${(100 * Math.max(seconds, 0)) / whole}%`;
  return spans.map((span, place) => {
    const style = { left: `min(${share(span.start)}, 100% - 4px)`, width: share(span.end - span.start) };
    const result = { open: "under way", "cut off": "cut off" }[span.verdict] ?? span.result;
    const summary = h(
      "summary",
      h("span.kind", KINDS[span.kind] ?? span.kind),
      h("span.clip", span.subject, result && h("span.faint", ` → ${result}`)),
      h("span.track", h("span", { style })),
      h("span.faint.length", span.end > span.start && duration(span.end - span.start)),
    );
    const child = span.child && h("a", { href: `#/turns/${span.child}` }, "Open the delegated turn");
    const detail = h("pre", `At ${duration(span.start)}\n\n${span.detail || span.subject}`);
    return h(`details.span.of-${span.kind}.is-${span.verdict.replace(" ", "-")}`, { id: `span-${place}` }, summary, child, detail);
  });
}
