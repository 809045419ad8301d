// Asks the broker for its figures every few seconds, and hands them to each part of the page.

import { drawActivity } from "./activity.js";
import { get, reason } from "./api.js";
import { byId, fill } from "./dom.js";
import { clock } from "./format.js";
import { groups } from "./groups.js";
import { drawOverview } from "./overview.js";
import { drawPanels } from "./panels.js";
import { refreshQueues } from "./queues.js";
import { topics } from "./topics.js";

const refreshMs = 5000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

let timer = 0;
let latestRequest = 0;
/** @type {number | undefined} */
let answeredAt;
let redrawCharts = () => {};

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const span = /** @type {HTMLInputElement} */ (document.querySelector("#span :checked")).value;
  try {
    /** @type {[Status, Timeline]} */
    const [status, timeline] = await Promise.all([get("status"), get("history", { span: `${span}s` })]);
    if (request !== latestRequest) return;
    main.hidden = false;
    drawOverview(status);
    drawPanels(status);
    redrawCharts = () => drawActivity(status, timeline, Number(span));
    redrawCharts();
    answeredAt = Date.now();
    showTrouble("");
    await Promise.all([topics.refresh(), groups.refresh(), refreshQueues(status)]);
  } catch (error) {
    if (request !== latestRequest) return;
    const since = answeredAt ? ` These figures are from ${clock(answeredAt)}.` : "";
    showTrouble(`The broker is not answering (${reason(error)}).${since}`);
  }
  if (request === latestRequest) timer = setTimeout(refreshWhenWatched, refreshMs);
}

/** A hidden tab costs the broker and its uplink nothing, and text that is being copied stays put. */
function refreshWhenWatched() {
  if (document.hidden || getSelection()?.type === "Range") {
    timer = setTimeout(refreshWhenWatched, 500);
  } else {
    refresh();
  }
}

/** @param {string} text */
function showTrouble(text) {
  fill(byId("trouble"), text);
  byId("trouble").hidden = !text;
  document.body.classList.toggle("stale", Boolean(text));
}

byId("span").addEventListener("change", refresh);
new ResizeObserver(() => redrawCharts()).observe(/** @type {Element} */ (document.querySelector("header")));
refresh();
