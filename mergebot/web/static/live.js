// Keeps the page current. Nodes are changed in place, so that focus, typing, scrolling and open details survive.
"use strict";

// `back` is set on a page that cannot be asked for again, such as the answer to a form.
const { session, status, back } = document.currentScript.dataset;
const seconds = back ? 0 : Number(document.currentScript.dataset.seconds);
const main = document.querySelector("main");
const toggle = document.getElementById("live");
let stopped = false;

function isCounterpart(old, fresh) {
  return old.nodeName === fresh.nodeName && (old.id || "") === (fresh.id || "");
}

function updateChildren(parent, source) {
  const wanted = new Set([...source.children].map((child) => child.id));
  for (const child of [...parent.children]) {
    if (child.id && !wanted.has(child.id)) child.remove();
  }
  let next = parent.firstChild;
  for (const fresh of [...source.childNodes]) {
    let old = next;
    while (old && !isCounterpart(old, fresh)) old = fresh.nodeType === Node.ELEMENT_NODE ? old.nextSibling : null;
    if (old === next && old) next = next.nextSibling;
    else parent.insertBefore(old || fresh, next);
    if (old) update(old, fresh);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
}

function show(html) {
  const fresh = document.createElement("template");
  fresh.innerHTML = html;
  const focused = document.activeElement;
  updateChildren(main, fresh.content);
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function say(state) {
  toggle.dataset.state = state;
  toggle.textContent = { live: "Live", stopped: "Updates off", lost: "Reconnecting" }[state];
  toggle.title = stopped ? "Start updating" : "Stop updating";
}

function startAfresh() {
  if (back) location.replace(back);
  else location.reload();
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "X-Fragment": "1" }, signal: AbortSignal.timeout(30000) });
  if (response.status >= 500 || !response.headers.has("X-Session")) throw new Error(response.statusText);
  if (response.status !== Number(status) || response.headers.get("X-Session") !== session) return startAfresh();
  const html = await response.text();
  if (stopped) return;
  show(html);
  say("live");
}

async function poll() {
  if (!stopped && !document.hidden) await refresh().catch(() => say(stopped ? "stopped" : "lost"));
  setTimeout(poll, seconds * 1000);
}

// Each page tells the other tabs whose it is, so that none goes on showing an account that has signed out.
const tabs = new BroadcastChannel("session");
tabs.onmessage = ({ data }) => data === session || startAfresh();
tabs.postMessage(session);

if (seconds) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => say((stopped = !stopped) ? "stopped" : "live"));
  say("live");
  setTimeout(poll, seconds * 1000);
}
