// Keys and small comforts. Every page also works without this file.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const groups = all(".group");
const selected = () => all(".group input:checked");
let current;

function moveTo(place, scroll = true) {
  current?.classList.remove("current");
  current = groups[Math.max(0, Math.min(place, groups.length - 1))];
  current?.classList.add("current");
  if (scroll) {
    current?.focus({ preventScroll: true });
    current?.scrollIntoView({ block: current.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
  }
}

function showSelection() {
  const count = selected().length;
  for (const button of all(".bulk button")) button.disabled = !count;
  for (const label of all("#selection")) label.textContent = count ? `${count} selected` : "Select all";
}

// A key acts on the selection if there is one, else on the current group, else on the page.
function controlFor(key) {
  const wanted = `[data-key="${CSS.escape(key)}"]`;
  const decides = "cira".includes(key);
  if (decides && selected().length) return document.querySelector(`.bulk ${wanted}`);
  return current?.querySelector(wanted) ?? all(wanted).find((each) => !each.closest(".group, .bulk button"));
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.name === "note")) {
      event.preventDefault();
      event.target.blur();
    }
    return;
  }
  if (event.key === "j" || event.key === "k") return moveTo(groups.indexOf(current) + (event.key === "j" ? 1 : -1));
  const control = event.repeat ? null : controlFor(event.key); // a held key must not decide group after group
  if (!control) return;
  event.preventDefault();
  if (control.matches("input:not([type=checkbox]), select")) {
    control.closest("details")?.setAttribute("open", "");
    control.focus();
  } else control.click();
});

addEventListener("change", ({ target }) => {
  if (target.id === "all") for (const box of all(".group input:enabled")) box.checked = target.checked;
  showSelection();
});

// The page loads again after a decision: carry on from the same place.
let sent = false;
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (sent) return event.preventDefault();
  sent = true;
  sessionStorage.place = groups.indexOf(current);
  if (event.submitter?.dataset.busy) event.submitter.textContent = event.submitter.dataset.busy;
});
addEventListener("pageshow", () => (sent = false));
groups.forEach((group, place) => group.addEventListener("click", () => moveTo(place, false), true));
moveTo(Number(sessionStorage.place ?? 0), sessionStorage.place > 0);
sessionStorage.removeItem("place");
showSelection();

if (matchMedia("(max-width: 44rem)").matches) for (const details of all(".folded")) details.open = false;

const file = document.querySelector("input[type=file]");
if (file) {
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    file.files = event.dataTransfer.files;
  });
}

// A link may carry the key after #, which browsers send to no server and so to no log.
const key = document.querySelector("input[name=key]");
function signInByLink() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key || !linked) return;
  history.replaceState(null, "", location.pathname + location.search);
  key.value = linked;
  key.form.submit();
}
addEventListener("hashchange", signInByLink);
signInByLink();
