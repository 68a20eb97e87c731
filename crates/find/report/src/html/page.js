"use strict";
// Filters and navigation. It only reads the page, and writes text and attributes: never markup.
const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const form = one("#filters");
const fields = form.elements;
const targetsByScan = JSON.parse(form.dataset.targets);
const labels = Object.fromEntries([...fields.status.options].map((option) => [option.value, option.text]));
const rules = all(".rule").map((element) => ({ element, badge: element.querySelector(".badge"), ...element.dataset }));
// The control that was chosen under Standards, if any: its name and its rules.
let control = null;

function searchable(rule) {
  return (rule.text ??= rule.element.textContent.toLowerCase());
}

// With a target chosen, a rule shows its result there and not its worst.
function statusOf(rule, columns) {
  if (!fields.node.value) return rule.is;
  const column = columns[rule.in];
  return column < 0 ? "-" : (rule.cells?.[column] ?? rule.is);
}

function filter() {
  const words = fields.text.value.toLowerCase().split(/\s+/).filter(Boolean);
  const columns = targetsByScan.map((targets) => targets.indexOf(fields.node.value));
  const allows = (field, value) => !field.value || field.value === value;
  let shown = 0;
  rules.forEach((rule, number) => {
    const status = statusOf(rule, columns);
    const matches =
      status !== "-" &&
      (fields.status.value === "mixed" ? Boolean(rule.cells) : allows(fields.status, status)) &&
      allows(fields.severity, rule.level) &&
      allows(fields.scan, rule.in) &&
      (!control || control.rules.has(number)) &&
      words.every((word) => searchable(rule).includes(word));
    rule.element.hidden = !matches;
    if (!matches) return;
    shown += 1;
    rule.badge.className = `badge ${status}`;
    rule.badge.textContent = labels[status];
  });
  const chosen = all("#filters select").filter((field) => field.value).map((field) => field.selectedOptions[0].text);
  const terms = [control?.name, ...chosen, words.length && `“${words.join(" ")}”`].filter(Boolean);
  one("#shown").textContent = `Showing ${shown} of ${rules.length} rules${terms.length ? `: ${terms.join(", ")}` : ""}`;
}

function choose({ status = "", severity = "", scan = "", target = "", control: name, rules: numbers } = {}) {
  control = name ? { name, rules: new Set(numbers.split(" ").map(Number)) } : null;
  for (const [field, value] of Object.entries({ text: "", status, severity, scan, node: target })) {
    fields[field].value = value;
  }
  filter();
}

function reveal(hash) {
  const rule = rules.find((rule) => `#${rule.element.id}` === hash)?.element;
  if (!rule) return;
  if (rule.hidden) choose();
  rule.open = true;
  rule.scrollIntoView();
  rule.firstElementChild.focus({ preventScroll: true });
}

// The rule whose column of the picture is under the pointer.
function pointedAt(event) {
  const strip = event.target.closest(".strip svg");
  if (!strip) return null;
  const box = strip.getBoundingClientRect();
  let left = ((event.clientX - box.left) / box.width) * strip.viewBox.baseVal.width;
  const columns = strip.closest(".picture").dataset.columns.split(" ").map((column) => column.split(":"));
  const found = columns.find(([, width]) => (left -= width) < 0);
  return found ? rules[found[0]].element : null;
}

function step(by) {
  const shown = all(".rule:not([hidden])");
  const next = shown[shown.indexOf(document.activeElement.closest(".rule")) + by];
  next?.firstElementChild.focus();
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
one("#clear").addEventListener("click", () => choose());
one("#expand").addEventListener("click", ({ target }) => {
  const open = target.textContent === "Open all";
  all(open ? ".rule:not([hidden])" : ".rule").forEach((rule) => (rule.open = open));
  target.textContent = open ? "Close all" : "Open all";
});
one("#theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const pointed = pointedAt(event);
  if (pointed) reveal((location.hash = `#${pointed.id}`));
  else if (link?.hash === "#rules" && !link.closest("nav")) choose(link.dataset);
  else if (link) reveal(link.hash);
});
for (const picture of all(".picture")) {
  picture.addEventListener("mousemove", (event) => {
    picture.title = pointedAt(event)?.querySelector(".title").textContent ?? "";
  });
}
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return choose();
  if (event.target.matches("input, select")) return;
  const action = { "/": () => fields.text.focus(), j: () => step(1), k: () => step(-1) }[event.key];
  if (action) event.preventDefault();
  action?.();
});
addEventListener("hashchange", () => reveal(location.hash));

// On paper nothing can be opened, so what needs attention is opened for it.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details:not([open], .rule, .more), .rule:not([open]):is([data-is=f], [data-is=u], [data-is=x])");
  openedForPrint.forEach((details) => (details.open = true));
});
addEventListener("afterprint", () => openedForPrint.forEach((details) => (details.open = false)));

document.documentElement.classList.add("live");
filter();
reveal(location.hash);
// So that the first search is as quick as the rest.
window.requestIdleCallback?.(() => rules.forEach(searchable));
