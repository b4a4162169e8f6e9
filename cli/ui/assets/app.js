// Comfort for pages that also work without it: fresh figures, search as you type, dialogs and tips.

const PAUSE_MS = 2000;
const PATIENCE_MS = 30000;

const main = document.querySelector("main");
const stale = document.querySelector(".toast.stale");
const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
document.body.append(tip);

let timer;
let latestRefresh = 0;
let answered = new Date();

async function fetchPage(url, headers) {
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { status: response.status, page };
}

/** Makes `node` look like `next`. Nodes are kept, so focus, typing and scrolling are too. */
function morph(node, next) {
  if (node.nodeName !== next.nodeName) return node.replaceWith(next);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !next.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const [olds, news] = [[...node.childNodes], [...next.childNodes]];
  for (const [index, child] of news.entries()) {
    if (index < olds.length) morph(olds[index], child);
    else node.append(child);
  }
  for (const child of olds.slice(news.length)) child.remove();
}

/** Rows must not move under an open menu, nor text under a selection. */
function isInUse() {
  const isSelecting = getSelection().type === "Range" && !document.activeElement.matches("input");
  return document.hidden || isSelecting || document.querySelector(".menu:popover-open, dialog");
}

async function refresh(headers) {
  clearTimeout(timer);
  const number = ++latestRefresh;
  const answer = await fetchPage(location.href, headers).catch(() => null);
  if (number !== latestRefresh) return;
  if (answer?.status === 401) return location.reload();
  const next = answer?.page.querySelector("main");
  // The last figures, marked as old, are of more use than a page that says only "unreachable".
  const isStale = !next || (answer.status >= 500 && !main.querySelector(".problem"));
  stale.hidden = !isStale;
  stale.querySelector("time").textContent = answered.toLocaleTimeString();
  document.body.classList.toggle("is-stale", isStale);
  if (!isStale && !isInUse()) {
    answered = new Date();
    document.title = answer.page.title;
    morph(main, next);
  }
  schedule();
}

/** The header tells the server that nobody is waiting, so it may take its time. */
function schedule() {
  if (!main.hasAttribute("data-live")) return;
  timer = setTimeout(() => (isInUse() ? schedule() : refresh({ "x-refresh": "1" })), PAUSE_MS);
}

async function openDialog(link) {
  document.body.classList.add("is-loading");
  const answer = await fetchPage(link.href).catch(() => null);
  document.body.classList.remove("is-loading");
  const sheet = answer?.status === 200 && answer.page.querySelector(".sheet");
  if (!sheet) return location.assign(link.href);
  if (document.querySelector("dialog")) return;
  link.closest("[popover]")?.hidePopover();
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "question");
  dialog.append(sheet);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

function showTip({ target, clientX, clientY }) {
  const text = target.dataset?.tip;
  tip.hidden = !text;
  if (!text) return;
  const cell = (textContent) => Object.assign(document.createElement("span"), { textContent });
  tip.replaceChildren(...text.split(/[\t\n]/).map(cell));
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(8, Math.min(clientX + 14, room))}px`;
  tip.style.top = `${Math.max(8, clientY - tip.offsetHeight - 14)}px`;
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-dialog]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    openDialog(link);
  } else if (event.target.closest("dialog [data-close]")) {
    event.preventDefault();
    event.target.closest("dialog").close();
  } else if (event.target.closest(".toast button")) {
    event.target.closest(".toast").remove();
  } else {
    event.target.closest("a[download]")?.closest("[popover]").hidePopover();
  }
});

addEventListener("input", ({ target }) => {
  if (!target.matches("[type=search]")) return;
  const url = new URL(location.href);
  url.searchParams.set("q", target.value);
  url.searchParams.delete("page");
  history.replaceState(null, "", url);
  // An answer that is on its way is for the last search.
  latestRefresh++;
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});

addEventListener("submit", () => document.body.classList.add("is-loading"));
addEventListener("pageshow", () => document.body.classList.remove("is-loading"));
addEventListener("pointermove", showTip);
addEventListener("pointerdown", showTip);
addEventListener("scroll", showTip);

const url = new URL(location.href);
url.searchParams.delete("done");
history.replaceState(null, "", url);
schedule();
