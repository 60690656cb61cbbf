// What every page has: keys, confirmations, uploads, and the progress of a job.

export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function element(name, attributes = {}, ...children) {
  const drawn = ["g", "rect", "line", "text", "polygon", "circle"].includes(name);
  const made = drawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

/** A pointer's place, in the units of an SVG. */
export function placeIn(svg, event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  return [x, y];
}

/** Calls `moved` as a pointer goes down on the SVG, and as long as it stays down. */
export function onDrag(svg, moved) {
  svg.addEventListener("pointerdown", (down) => {
    svg.setPointerCapture(down.pointerId);
    moved(placeIn(svg, down), down);
    svg.onpointermove = (event) => moved(placeIn(svg, event), null);
    svg.onlostpointercapture = () => (svg.onpointermove = null);
  });
}

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// A form brings its page back, which should be where it was.
const kept = JSON.parse(sessionStorage.getItem("scrolled"));
sessionStorage.removeItem("scrolled");
if (kept?.path === location.pathname && !document.querySelector("main > .notice[role]")) scrollTo(0, kept.y);

let sent = false;
addEventListener("pageshow", () => (sent = false));
addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (sent || (question && !confirm(question))) event.preventDefault();
  if (event.defaultPrevented) return;
  sent = true;
  setTimeout(() => (sent = false), 5000);
  sessionStorage.setItem("scrolled", JSON.stringify({ path: location.pathname, y: scrollY }));
});

addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  all("[data-key]").find((each) => each.dataset.key === event.key.toLowerCase())?.click();
});

for (const choice of all("[data-submits]")) choice.addEventListener("change", () => choice.form.requestSubmit());

async function upload(zone, file) {
  const { upload: address, megabytes } = zone.dataset;
  if (file.size > 1e6 * megabytes) return `${file.name} is over the limit of ${megabytes} MB.`;
  const named = `${address}${address.includes("?") ? "&" : "?"}file=${encodeURIComponent(file.name)}`;
  try {
    const answer = await fetch(named, { method: "PUT", body: file });
    return answer.ok ? null : await answer.text();
  } catch {
    return `${file.name} could not be sent. Add it again.`;
  }
}

let uploading = 0;
for (const zone of all("[data-upload]")) {
  const input = zone.querySelector("input");
  for (const name of ["dragenter", "dragleave", "drop"]) {
    input.addEventListener(name, () => zone.classList.toggle("over", name === "dragenter"));
  }
  input.addEventListener("change", async () => {
    const files = [...input.files];
    const faults = [];
    uploading++;
    for (const [i, file] of files.entries()) {
      zone.querySelector("span").textContent = `Sending ${i + 1} of ${files.length}`;
      faults.push(await upload(zone, file));
    }
    sessionStorage.setItem(zone.dataset.upload, JSON.stringify(faults.filter(Boolean)));
    if (!--uploading) location.reload();
  });
  for (const fault of JSON.parse(sessionStorage.getItem(zone.dataset.upload)) ?? []) {
    (zone.closest(".card > .columns") ?? zone).after(element("p", { class: "notice wrong", role: "alert" }, `Left out: ${fault}`));
  }
  sessionStorage.removeItem(zone.dataset.upload);
}

async function follow(form) {
  const [status, bar] = [form.querySelector("[role=status]"), form.querySelector("progress")];
  for (;; await pause(0.5)) {
    const answer = await fetch(form.dataset.job).catch(() => null);
    const job = answer?.ok && (await answer.json());
    if (answer && !job?.open) return location.reload();
    if (!job) status.textContent = "The console does not answer. The work goes on when it is back.";
    else if (job.state === "waiting") status.textContent = "Waiting for another job";
    else if (!job.total) {
      status.textContent = "Working. On a new machine this can take minutes.";
      bar.removeAttribute("value");
    } else {
      status.textContent = `${job.step}: ${job.done + 1} of ${job.total}`;
      Object.assign(bar, { max: job.total, value: job.done });
    }
  }
}
all("[data-job]").forEach(follow);

// Only once the console answers, or the browser's own error page would stay.
for (const each of all("[data-reload]")) {
  setInterval(() => fetch("/static/logo.svg").then(() => location.reload(), () => {}), 1000 * each.dataset.reload);
}
