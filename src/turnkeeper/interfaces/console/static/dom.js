// Building the page. Text only ever becomes a text node: nothing here or elsewhere parses HTML.

import { key, pause } from "./api.js";

// h("a.quiet", { href }, "text", child, [more]). Null and false are left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const { style, ...properties } = rest[0]?.constructor === Object ? rest.shift() : {};
  Object.assign(element.style, style);
  return fill(Object.assign(element, properties), rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function report(error) {
  const banner = document.querySelector("#trouble");
  banner.hidden = !error;
  banner.textContent = error?.message ?? "";
  if (error?.status === 401 && key.get()) {
    key.forget();
    dispatchEvent(new HashChangeEvent("hashchange"));
  }
}

// Runs what a person asked for. Its failure stays beside the control until the next try.
export async function attempt(control, action) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  control.parentElement.querySelector(":scope > .refusal")?.remove();
  try {
    await action();
  } catch (error) {
    control.parentElement?.append(h("span.refusal", { role: "alert" }, error.message));
  }
  control.ariaDisabled = null;
  dispatchEvent(new Event("changed"));
}

export const button = (label, action, kind = "plain") =>
  h(`button.${kind}`, { type: "button", onclick: (event) => attempt(event.currentTarget, action) }, label);

// Calls `draw` with what `load` gives: now, every two seconds, and after each action, if it has changed.
export function live(signal, load, draw) {
  let drawn;
  let latest = 0;
  async function refresh() {
    const mine = ++latest;
    try {
      const data = await load();
      if (signal.aborted || mine !== latest) return;
      report(null);
      if (drawn !== (drawn = JSON.stringify(data))) await draw(data);
    } catch (error) {
      drawn = undefined;
      if (!signal.aborted) report(error);
    }
  }
  addEventListener("changed", refresh, { signal });
  (async () => {
    for (await refresh(); !signal.aborted; ) {
      await pause(2000);
      if (!document.hidden && !signal.aborted) await refresh();
    }
  })();
  return refresh;
}

// Draws a part of the page anew, and keeps the keyboard's place in it, and what has been typed there.
export function redraw(element, ...children) {
  const controls = () => [...element.querySelectorAll("a, button, input, summary")];
  const identity = (control) => control.name || control.href || control.closest("[id]")?.id + control.textContent;
  const focused = element.contains(document.activeElement) && identity(document.activeElement);
  const typed = new Map([...element.querySelectorAll("input")].map((input) => [input.name, input.value]));
  const opened = new Set([...element.querySelectorAll("details[open]")].map((details) => details.id));
  fill(element, children);
  for (const input of element.querySelectorAll("input")) input.value = typed.get(input.name) ?? input.value;
  for (const details of element.querySelectorAll("details")) details.open = opened.has(details.id);
  controls().find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}
