// Drawing zones, masked areas and a tray's grid, in the image's own pixels.
import { all, element, onDrag } from "./common.js";

const inside = (svg, place) => place.map((value, i) => Math.round(Math.min(Math.max(value, 0), svg.viewBox.baseVal[i ? "height" : "width"])));

for (const form of all("#zones")) {
  const [svg, hint, list] = ["svg", "#hint", "#shapes"].map((selector) => form.querySelector(selector));
  const shapes = JSON.parse(form.querySelector("script").textContent);
  let [open, held] = [null, null]; // the shape that takes new corners, and the corner that is dragged

  function draw() {
    const px = 1 / svg.getScreenCTM().a;
    svg.querySelector("g").replaceChildren(...shapes.flatMap((shape) => {
      const name = element("text", { x: shape.points[0]?.[0] + 12 * px, y: shape.points[0]?.[1] + 24 * px }, shape.name ?? "");
      Object.assign(name.style, { fontSize: `${16 * px}px`, strokeWidth: `${3 * px}px` });
      return shape.points.length ? [
        element("polygon", { points: shape.points.join(" "), class: shape.masked || shape.ignored ? "hidden" : "" }), name,
        ...shape.points.map(([cx, cy]) => element("circle", { cx, cy, r: 7 * px })),
      ] : [];
    }));
    hint.textContent = open ? "Press on the picture at each corner in turn. Drag a corner to move it." : shapes.length ? "Drag a corner to move it." : "";
  }

  function listed(shape) {
    const row = form.querySelector("template").content.firstElementChild.cloneNode(true);
    for (const unused of shape.masked ? [row.querySelector("label"), row.lastElementChild] : [row.querySelector("b")]) unused.remove();
    for (const input of all("[data-field]", row)) {
      const [field, ticked] = [input.dataset.field, input.type === "checkbox"];
      input[ticked ? "checked" : "value"] = shape[field] ?? "";
      input.oninput = () => {
        shape[field] = ticked ? input.checked : input.type === "number" ? input.valueAsNumber || null : input.value;
        draw();
      };
    }
    row.querySelector("button").onclick = () => {
      shapes.splice(shapes.indexOf(shape), 1);
      open = open === shape ? null : open;
      row.remove();
      draw();
    };
    list.append(row);
  }

  for (const button of all("[data-add]", form)) {
    button.onclick = () => {
      open = button.dataset.add === "mask" ? { masked: true, points: [] } : { name: `zone ${shapes.length + 1}`, points: [], sensitivity: 1 };
      shapes.push(open);
      listed(open);
      draw();
    };
  }
  onDrag(svg, (place, down) => {
    if (down) {
      const near = ([x, y]) => Math.hypot(x - place[0], y - place[1]) < 16 / svg.getScreenCTM().a;
      held = (open ? [open] : []).concat(shapes).flatMap((shape) => shape.points).find(near);
      if (!held && open) open.points.push((held = []));
    }
    held?.splice(0, 2, ...inside(svg, place));
    draw();
  });
  form.addEventListener("submit", (event) => {
    if ((open = shapes.find((shape) => shape.points.length < 3))) {
      hint.textContent = `${open.name ?? "A masked area"} needs three corners. Press on the picture, or remove it.`;
      return event.preventDefault();
    }
    form.elements.drawn.value = JSON.stringify({
      zones: shapes.filter((shape) => !shape.masked),
      masked: shapes.filter((shape) => shape.masked).map((shape) => shape.points),
      clear_mask: Boolean(form.querySelector("#clear-mask")?.checked),
    });
  });
  shapes.forEach(listed);
  draw();
}

for (const form of all("#tray")) {
  const [svg, sides] = [form.querySelector("svg"), ["left", "top", "right", "bottom"].map((name) => form.elements[name])];
  const tray = () => ({
    columns: form.elements.columns.valueAsNumber,
    rows: form.elements.rows.valueAsNumber,
    box: sides.every((side) => side.value) ? sides.map((side) => side.valueAsNumber) : null,
  });
  let start;

  function draw() {
    const { columns, rows, box } = tray();
    const [left, top, right, bottom] = box ?? [0, 0, 0, 0];
    const [width, height] = [Math.max(right - left, 0) / columns, Math.max(bottom - top, 0) / rows];
    svg?.querySelector("g").replaceChildren(...Array.from({ length: Math.min(columns * rows || 0, 400) }, (_, i) =>
      element("rect", { x: left + (i % columns) * width, y: top + Math.floor(i / columns) * height, width, height })));
  }

  if (svg) {
    onDrag(svg, (place, down) => {
      const end = inside(svg, place);
      start = down ? end : start;
      if (!down) sides.forEach((side, i) => (side.value = (i < 2 ? Math.min : Math.max)(start[i % 2], end[i % 2])));
      draw();
    });
  }
  form.oninput = draw;
  form.addEventListener("submit", ({ submitter }) => {
    const none = submitter?.value === "none";
    form.elements.drawn.value = JSON.stringify({ tray: none ? null : tray(), cut_trays: Boolean(form.elements.cut?.checked) });
  });
  draw();
}
