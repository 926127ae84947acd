// The gateway parses Markdown. Only these tags, and links to the web or to mail, are built from its nodes.

import { pause, post } from "./api.js";
import { fill, h } from "./dom.js";

const TAGS = new Set("p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td a h3 h4".split(" "));
const MOST_KEPT = 300;
const trees = new Map();

function build(node) {
  if (typeof node === "string") return node;
  const [tag, { href, start }, children] = node;
  const name = /^h\d$/.test(tag) ? (tag <= "h2" ? "h3" : "h4") : tag;
  const link = /^(https?:|mailto:)/i.test(href) ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : {};
  return h(TAGS.has(name) ? name : "span", start ? { start } : link, children.map(build));
}

// Until a text is parsed, and if that fails, it is shown as it was written.
export async function parse(texts) {
  const wanted = [...new Set(texts)].filter((text) => text && !trees.has(text));
  const parsed = wanted.length && (await post("v1/markdown", { texts: wanted }).catch(() => null));
  parsed?.trees?.forEach((tree, place) => trees.set(wanted[place], tree));
  for (const text of [...trees.keys()].slice(0, -MOST_KEPT)) trees.delete(text);
}

export const markdown = (text) => h(".prose", trees.has(text) ? trees.get(text).map(build) : h("p.lines", text));

// An element, and a function that gives it newer text. One request is under way at a time.
export function streamed() {
  const element = h("div");
  let [wanted, shown, isBusy] = ["", "", false];
  async function show(text) {
    wanted = text;
    if (isBusy) return;
    for (isBusy = true; shown !== wanted; trees.delete(shown)) {
      await parse([(shown = wanted)]);
      fill(element, shown && markdown(shown));
      await pause(80 + shown.length / 50);
    }
    isBusy = false;
  }
  return [element, show];
}
