// The histogram of scores, with a threshold to drag. It only previews: the library applies it.
import { all, element, onDrag } from "./common.js";

const [LEFT, WIDTH, MIDDLE, HEIGHT, BINS, MOST_SHOWN] = [10, 880, 120, 80, 60, 24];

for (const form of all("#threshold")) {
  const { threshold, parts } = JSON.parse(form.querySelector("script").textContent);
  const [svg, input] = [form.querySelector("svg"), form.elements.threshold];
  const scored = parts.filter((part) => part.after.score !== null);
  const top = 1.05 * Math.min(Math.max(1.3 * threshold, ...scored.map((part) => part.after.score)), 3 * Math.max(threshold, 0.8));
  const across = (score) => LEFT + WIDTH * Math.min(score / top, 1);

  for (const defective of [false, true]) {
    const counts = Array(BINS).fill(0);
    for (const part of scored) if (part.defective === defective) counts[Math.min(Math.floor((BINS * part.after.score) / top), BINS - 1)]++;
    counts.forEach((count, bin) => {
      const height = (HEIGHT * count) / Math.max(...counts, 4);
      const place = { x: LEFT + (WIDTH * bin) / BINS, y: defective ? MIDDLE + 1 : MIDDLE - height, width: WIDTH / BINS - 1, height };
      svg.append(element("rect", { ...place, class: defective ? "reject" : "pass" }));
    });
    svg.append(element("text", { x: LEFT, y: defective ? 198 : 34 }, defective ? "Defective parts" : "Good parts"));
  }
  svg.append(element("line", { x1: LEFT, x2: LEFT + WIDTH, y1: MIDDLE, y2: MIDDLE }));
  for (let score = 0, step = top > 6 ? 2 : top > 1.5 ? 0.5 : 0.1; score < top; score += step) {
    svg.append(element("text", { x: across(score), y: 224, "text-anchor": "middle" }, score.toFixed(1)));
  }
  const label = element("text", { y: 19, "text-anchor": "middle" });
  const handle = element("g", { class: "handle" }, element("rect", { x: -0.2, width: 0.4, y: 2, height: 204 }),
    element("rect", { x: -27, y: 2, width: 54, height: 24, rx: 6 }), label);
  svg.append(handle);

  function show(level) {
    const passes = (part, at) => part.after.score !== null && part.after.score < at;
    const wrong = (defective) => {
      const own = parts.filter((part) => part.defective === defective);
      return `${own.filter((part) => passes(part, level) === defective).length} of ${own.length}`;
    };
    const moved = parts.filter((part) => passes(part, level) !== passes(part, threshold));
    handle.setAttribute("transform", `translate(${across(level)})`);
    label.textContent = level.toFixed(2);
    form.querySelector("output").replaceChildren(element("b", {}, `Escapes: ${wrong(true)}. False rejects: ${wrong(false)}.`),
      ` ${moved.length || "None"} would change sides.`);
    form.querySelector("#sides").replaceChildren(...moved.slice(0, MOST_SHOWN).map((part) =>
      element("figure", { class: `tile${passes(part, level) === part.defective ? " mistake" : ""}` },
        part.picture ? element("img", { alt: "", src: `${form.dataset.pictures}/${part.picture}` }) : "",
        element("figcaption", {}, element("b", {}, part.name), element("br"),
          `${part.defective ? "Defective" : "Good"}, would ${passes(part, level) ? "pass" : "fail"}`))));
  }

  input.oninput = () => show(input.valueAsNumber || threshold);
  onDrag(svg, ([x]) => {
    input.value = Math.min(Math.max((top * (x - LEFT)) / WIDTH, 0.05), top).toFixed(2);
    input.oninput();
  });
  show(threshold);
}
