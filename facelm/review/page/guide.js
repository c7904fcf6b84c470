// While points are placed: where the next one lies on an earlier specimen, or else in the mean shape.

import { ask, photoOf } from "./server.js";
import { View, boundsOf, isPlaced } from "./view.js";

export class Guide {
  #example = null;
  #wanted;
  #chosen = null;

  constructor(canvas, state) {
    this.state = state;
    this.view = new View(canvas, () => ({ ...state, faces: [], ...this.#example, current: 0, chosen: this.#chosen }));
  }

  // `point` is null to hide it.
  async show(point, shownPhoto) {
    const { example, mean } = this.state;
    const wanted = example === shownPhoto ? null : example;
    this.#chosen = point;
    if (point !== null && wanted !== this.#wanted) {
      this.#wanted = wanted;
      this.#example = wanted === null ? meanExample(mean) : await loadExample(wanted).catch(() => null);
    }
    this.view.canvas.hidden = this.#chosen === null || !this.#example;
    if (!this.view.canvas.hidden) this.view.frame(boundsOf(this.#example.faces[0].points), 0.8);
  }
}

function meanExample(mean) {
  const points = mean.map((point) => point.map((value) => 100 * value));
  return mean.length ? { faces: [{ points, confidence: mean.map(() => 1), visible: mean.map(() => true) }] } : null;
}

async function loadExample(number) {
  const [record, photo] = await Promise.all([ask(`records/${number}`), photoOf(number)]);
  const faces = record.faces.filter((face) => face.points.filter(isPlaced).length > 1).slice(0, 1);
  return faces.length ? { ...record, photo, faces } : null;
}
