// The latest part. What is not known to be current is curtained off.
import { element } from "./common.js";

const [stage, part, curtain, figures, alarms] = ["stage", "part", "curtain", "figures", "alarms"].map((id) => document.getElementById(id));
const SILENCE = 3.5; // seconds. The console speaks once a second.
const now = () => performance.now() / 1000;
let [source, heard, tried, status, latest, turn] = [null, now(), 0, null, null, 0];

function ago(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function show() {
  const lost = now() - heard > SILENCE;
  const age = status && latest?.time && status.now + (now() - heard) - latest.time;
  const [title, detail] = lost ? ["Connection lost", "Nothing on this screen is current."]
    : status && !status.ready && latest?.time ? ["Not inspecting", "The server is not ready."]
    : age > latest?.stale ? ["No new part", `The last one came ${ago(age)} ago.`]
    : [];
  if (curtain.textContent !== (title ? title + detail : "")) curtain.replaceChildren(...(title ? [element("b", {}, title), detail] : []));
  document.body.classList.toggle("lost", lost);
  if (lost && now() - tried > 2) connect();
}

function connect() {
  source?.close();
  tried = now();
  source = new EventSource(stage.dataset.events);
  source.addEventListener("part", async (event) => {
    const [told, own, next] = [JSON.parse(event.data), ++turn, element("div")];
    next.innerHTML = told.html;
    await next.querySelector("img")?.decode().catch(() => {}); // A verdict never stands beside another part's picture.
    if (own < (latest?.turn ?? 0)) return;
    latest = { ...told, turn: own };
    part.replaceChildren(...next.childNodes);
    show();
  });
  source.addEventListener("status", (event) => {
    const before = JSON.stringify(status?.alarms);
    [status, heard] = [JSON.parse(event.data), now()];
    figures.innerHTML = status.html;
    if (JSON.stringify(status.alarms) !== before) alarms.replaceChildren(...status.alarms.map((text) => element("li", {}, text)));
    show();
  });
  source.onerror = () => fetch("/jobs/0").then((answer) => answer.status === 401 && location.reload(), () => {});
}

connect();
setInterval(show, 250);
