// What every page does: forms, refusals, dialogs, shortcuts, copying, the theme and times.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function on(type, selector, handle, capture = false) {
  const listen = (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  };
  document.addEventListener(type, listen, capture);
}

function toast(text, tone = "green") {
  const box = document.getElementById("toast");
  Object.assign(box, { className: tone, textContent: text });
  box.hidePopover(); // shown afresh, it rises above any open dialog
  box.showPopover();
  clearTimeout(box.timer);
  box.timer = setTimeout(() => box.hidePopover(), tone === "red" ? 10000 : 2500);
}

function showRefusal(source, text) {
  const slot = source.isConnected && source.closest("form")?.querySelector("[data-errors]");
  if (!slot) return toast(text, "red");
  Object.assign(slot, { textContent: text, hidden: false });
  slot.scrollIntoView({ block: "nearest" });
}

document.addEventListener("htmx:before:request", ({ target }) => {
  if (target.matches?.("form")) all("[data-errors]", target).forEach((slot) => (slot.hidden = true));
});

document.addEventListener("htmx:response:error", ({ detail: { ctx } }) => {
  const type = ctx.response.headers.get("content-type") ?? "";
  if (ctx.response.status === 401 && type.includes("json")) return location.reload();
  if (ctx.response.status < 500 && type.includes("html")) return;
  showRefusal(ctx.sourceElement, type.includes("json") ? JSON.parse(ctx.text).detail : `HTTP ${ctx.response.status}`);
  Object.assign(ctx, { swap: "none", text: "" }); // a refusal may quote its input, and is never markup
});

document.addEventListener("htmx:error", ({ detail: { ctx } }) => {
  if (ctx && !ctx.response) showRefusal(ctx.sourceElement, document.getElementById("toast").dataset.unreachable);
});

// Once accepted, a form with data-reset is emptied, and one with data-done says so.
document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  const form = ctx.sourceElement;
  if (ctx.response.status >= 400 || !form.matches("form")) return;
  const action = ctx.request.body?.get?.("do");
  const usedWords = !action || ["answer", "request-changes", "message", "retry", "replan"].includes(action);
  if ("reset" in form.dataset && usedWords) {
    all("[data-draft]", form).forEach((field) => sessionStorage.removeItem(field.dataset.draft));
    form.reset();
    form.closest("dialog")?.close();
  }
  if (form.dataset.done) toast(form.dataset.done);
});

// Unsent words outlive a reload, and a live update that takes their form away.
on("input", "[data-draft]", (field) => sessionStorage.setItem(field.dataset.draft, field.value));
function restoreDrafts() {
  for (const field of all("[data-draft]")) field.value ||= sessionStorage.getItem(field.dataset.draft) ?? "";
}

on("click", "button", (button, event) => {
  // By a double click's second half, another task's button may have moved under the pointer.
  const repeated = event.detail > 1 && button.name === "do";
  if (repeated || (button.dataset.confirm && !confirm(button.dataset.confirm))) event.preventDefault();
}, true);

on("click", "[data-opens]", (button) => document.getElementById(button.dataset.opens).showModal());
on("click", "html", (_, { target }) => all(".menu[open]").forEach((menu) => (menu.open = menu.contains(target))));
on("click", "[data-closes]", (button) => button.closest("dialog").close());

// Lists in forms: a row is added from its template, with the first number that is free.
on("click", "[data-removes]", (button) => button.closest("[data-entry]").remove());
on("click", "[data-adds]", ({ dataset: { adds } }) => {
  const list = document.getElementById(adds);
  const taken = all("[data-numbered]", list).map((field) => field.value);
  list.append(document.getElementById(`new-${adds}`).content.cloneNode(true));
  const name = list.lastElementChild.querySelector("[data-numbered]");
  for (let number = 1; !name.value || taken.includes(name.value); number++) name.value = name.dataset.numbered + number;
  list.lastElementChild.querySelector("[required]:not([data-numbered])").focus();
});

on("click", "[data-copy]", (button) => {
  // navigator.clipboard does not exist over plain HTTP on a LAN.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", button.dataset.copy);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  if (document.execCommand("copy")) toast(button.dataset.done);
});

on("click", "[data-theme-switch]", () => {
  const root = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.theme = (root.theme ?? system) === "dark" ? "light" : "dark";
  // Choosing the system's own theme goes back to following the system.
  document.cookie = `theme=${root.theme}; path=/; samesite=lax; max-age=${root.theme === system ? 0 : 31536000}`;
});

function stepThroughTasks(by) {
  const links = all("[data-task] [data-title]").filter((link) => link.offsetParent);
  const at = links.indexOf(document.activeElement.closest("[data-task]")?.querySelector("[data-title]"));
  links[Math.max(0, Math.min(links.length - 1, at + by))]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  // Safari ends the composition before its Enter arrives, and only the key code tells.
  if (event.isComposing || event.keyCode === 229) {
    if (key === "Enter" && target.matches("input")) event.preventDefault();
    return;
  }
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.form) {
    event.preventDefault();
    const buttons = [...target.form.elements].filter((each) => each.type === "submit");
    // Where words can go to several buttons, only the one that is marked takes them. It is never Approve.
    const button = buttons.find((each) => "sends" in each.dataset) ?? buttons.find((each) => each.name !== "do");
    return button?.click();
  }
  const typing = target.matches("textarea, select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (key === "j" || key === "k") return stepThroughTasks(key === "j" ? 1 : -1);
  const within = (root, selector) => all(selector, root).find((each) => each.dataset.key === key);
  const card = target.closest("[data-task]");
  const bound = (card && within(card, "[data-key]")) || within(document, "[data-key]:not([data-task] *)");
  if (!bound) return;
  event.preventDefault();
  if (bound.matches("textarea, [type=search], [name=do]")) bound.focus();
  else bound.click();
});

const LANGUAGE = document.documentElement.lang;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const SHORT = LANGUAGE === "ja" ? ["日", "時間", "分", "秒"] : ["d", "h", "m", "s"];
let relative;

function wordDuration(seconds) {
  const at = UNITS.findIndex(([, size]) => seconds >= size || size === 1);
  const [large, small] = [UNITS[at][1], UNITS[at + 1]?.[1]];
  const rest = small ? ` ${Math.floor((seconds % large) / small)}${SHORT[at + 1]}` : "";
  return `${Math.floor(seconds / large)}${SHORT[at]}${rest}`;
}

function wordAge(seconds) {
  relative ??= new Intl.RelativeTimeFormat(LANGUAGE, { style: "narrow", numeric: "auto" });
  const [unit, size] = UNITS.find(([, each]) => seconds >= each || each === 1);
  return relative.format(size === 1 ? 0 : -Math.floor(seconds / size), unit);
}

function tick() {
  if (document.hidden) return;
  const now = Date.now() / 1000;
  for (const time of all("time[data-ago], time[data-from]")) {
    const { ago, from, to } = time.dataset;
    const text = ago ? wordAge(Math.max(0, now - ago)) : wordDuration(Math.max(0, (to ?? now) - from));
    if (time.textContent !== text) time.textContent = text;
  }
}
on("pointerover", "time[data-ago]", (time) => (time.title = new Date(time.dataset.ago * 1000).toLocaleString()));

function refresh() {
  tick();
  restoreDrafts();
}
document.addEventListener("htmx:after:swap", refresh);
setInterval(tick, 1000);
refresh();
