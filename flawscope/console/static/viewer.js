// A part beside its nearest good one: the views, and one zoom for both.
import { all } from "./common.js";

const MOST_ZOOM = 24;

for (const viewer of all(".viewer")) {
  const [images, shown] = [all(".pane img", viewer), viewer.querySelector("#shown")];
  let [zoom, x, y] = [1, 0, 0]; // and the shift in px, from the middle

  function move(factor, [aboutX, aboutY] = [0, 0], [byX, byY] = [0, 0]) {
    const step = Math.min(Math.max(zoom * factor, 1), MOST_ZOOM) / zoom;
    const within = (value, size) => Math.min(Math.max(value, (size * (1 - zoom)) / 2), (size * (zoom - 1)) / 2);
    zoom *= step;
    x = within(aboutX + (x - aboutX) * step + byX, shown.offsetWidth);
    y = within(aboutY + (y - aboutY) * step + byY, shown.offsetHeight);
    for (const image of images) image.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
  }

  function toDefect() {
    const [[left, top, right, bottom], [width, height]] = ["box", "size"].map((name) => viewer.dataset[name].split(",").map(Number));
    const scale = Math.min(shown.offsetWidth / width, shown.offsetHeight / height);
    const room = Math.min(shown.offsetWidth / (right - left), shown.offsetHeight / (bottom - top)) / scale;
    zoom = Math.min(Math.max(room / 2.5, 1), 8);
    [x, y] = [width - left - right, height - top - bottom].map((offset) => (zoom * scale * offset) / 2);
    move(1);
  }

  const zooms = { in: () => move(1.6), out: () => move(1 / 1.6), fit: () => move(0), defect: toDefect };
  for (const button of all("[data-zoom]", viewer)) button.onclick = zooms[button.dataset.zoom];
  for (const button of all("[data-view]", viewer)) {
    button.onclick = () => {
      shown.src = `${viewer.dataset.part}/${button.dataset.view}.jpg`;
      for (const each of all("[data-view]", viewer)) each.setAttribute("aria-pressed", each === button);
    };
  }

  for (const image of images) {
    const [pane, fingers] = [image.parentElement, new Map()];
    const place = (event, box = pane.getBoundingClientRect()) => [event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2];
    const missing = () => pane.replaceChildren(image.dataset.missing ?? "Its image cannot be shown.");
    image.onerror = missing;
    if (image.complete && !image.naturalWidth) missing();
    image.draggable = false;
    pane.addEventListener("wheel", (event) => (event.preventDefault(), move(event.deltaY < 0 ? 1.25 : 0.8, place(event))));
    pane.onpointerdown = (event) => (pane.setPointerCapture(event.pointerId), fingers.set(event.pointerId, place(event)));
    pane.onlostpointercapture = (event) => fingers.delete(event.pointerId);
    pane.onpointermove = (event) => {
      if (!fingers.has(event.pointerId)) return;
      const [was, is] = [fingers.get(event.pointerId), place(event)];
      const other = [...fingers].find(([id]) => id !== event.pointerId)?.[1];
      const apart = (from) => Math.hypot(from[0] - other[0], from[1] - other[1]) || 1;
      fingers.set(event.pointerId, is);
      if (other) move(apart(is) / apart(was), other);
      else move(1, is, [is[0] - was[0], is[1] - was[1]]);
    };
  }
}
