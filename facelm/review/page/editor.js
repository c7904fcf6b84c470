// The review's state, and every change to it. Changes run one after another, and each ends only when it is on disk.

import { ask, photoOf } from "./server.js";
import { isPlaced } from "./view.js";

const UNPLACED = [null, null];
const AHEAD = 2;

export const isDone = (face) => face.origin === "accepted" || face.origin === "corrected";

export class Editor {
  queue = [];
  position = 0;
  record = null; // With its `number` and `photo`.
  current = 0; // The face...
  chosen = null; // ...and its point.
  undos = [];
  redos = [];

  // `moved()` is called when another photo or face is to be shown.
  constructor(state, moved) {
    Object.assign(this, { state, moved });
  }

  get face() {
    return this.record?.faces[this.current];
  }

  async filter(wanted) {
    this.queue = await ask(`queue/${wanted}`);
    await this.go(0);
  }

  async go(position) {
    this.position = Math.min(Math.max(position, 0), this.queue.length);
    await this.open(this.queue[this.position]);
    this.queue.slice(this.position + 1, this.position + 1 + AHEAD).forEach(photoOf);
  }

  async open(number) {
    const [record, photo] = number === undefined ? [] : await Promise.all([ask(`records/${number}`), photoOf(number)]);
    this.record = record ? { ...record, number, photo } : null;
    this.saved = record && this.snapshot();
    this.choose(this.leastSure() ?? 0);
  }

  choose(face) {
    [this.current, this.chosen] = [face, null];
    this.moved();
  }

  leastSure() {
    const waiting = (this.record?.faces ?? []).map((face, number) => [face, number]).filter(([face]) => !isDone(face));
    return waiting.sort(([one], [other]) => one.score - other.score)[0]?.[1];
  }

  snapshot() {
    return structuredClone({ faces: this.record.faces, reviewed: this.record.reviewed });
  }

  async commit() {
    this.record.faces = this.record.faces.filter((face) => face.points.some(isPlaced));
    this.record.reviewed = true;
    const step = { number: this.record.number, before: this.saved, after: this.snapshot() };
    await this.save(step, step.after);
    this.undos.push(step);
    this.redos = [];
  }

  async save(step, content, version = this.record.version) {
    const answer = await ask(`records/${step.number}`, "PUT", { ...content, version });
    this.state.done = answer.done;
    this.versions = { ...this.versions, [step.number]: answer.version };
    if (this.record?.number === step.number) [this.record.version, this.saved] = [answer.version, content];
  }

  // Undo or redo. It is refused if another tab has changed that photo since this one did.
  async replay(from, to, side) {
    const step = from.pop();
    if (!step) return;
    await this.save(step, step[side], this.versions[step.number]);
    to.push(step);
    if (this.record?.number !== step.number) {
      if (this.queue.includes(step.number)) this.position = this.queue.indexOf(step.number);
      await this.open(step.number);
    }
    Object.assign(this.record, structuredClone(step[side]));
    this.current = Math.max(Math.min(this.current, this.record.faces.length - 1), 0);
  }

  async accept() {
    if (!this.record?.photo) return this.go(this.position + 1);
    if (this.face && !isDone(this.face)) this.face.origin = "accepted";
    await this.commit();
    await this.onward();
  }

  async reject() {
    if (!this.face) return;
    this.record.faces.splice(this.current, 1);
    await this.commit();
    await this.onward();
  }

  async onward() {
    if (this.leastSure() === undefined) await this.go(this.position + 1);
    else this.choose(this.leastSure());
  }

  // Not saved until `commit`, so that a drag is one change.
  move(point, place) {
    const { face } = this;
    face.start ??= structuredClone(face.points);
    face.points[point] = place.map((value) => (value === null ? null : Math.round(100 * value) / 100));
    face.pinned = [...new Set([...(face.pinned ?? []), point])];
    [face.confidence[point], face.visible[point], face.origin] = [1, true, "corrected"];
  }

  async refit() {
    const { face } = this;
    if (face?.start) {
      const pins = face.points.map((point, number) => (face.pinned.includes(number) ? point : UNPLACED));
      const { points } = await ask(`records/${this.record.number}/refit`, "POST", { points: face.start, pins });
      face.points = face.points.map((point, number) => (face.pinned.includes(number) ? point : points[number]));
    }
    if (face) await this.commit();
  }

  async cover() {
    if (!this.face || this.chosen === null) return;
    this.face.covered ??= this.face.points.map(() => false);
    this.face.covered[this.chosen] = !this.face.covered[this.chosen];
    this.face.origin = "corrected";
    await this.commit();
  }

  async unlabel() {
    if (!this.face || this.chosen === null) return;
    this.move(this.chosen, UNPLACED);
    await this.commit();
  }

  async addBox([[x0, y0], [x1, y1]]) {
    const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
    const { face } = await ask(`records/${this.record.number}/fit`, "POST", { box });
    this.record.faces.push({ ...face, origin: "model" });
    await this.commit();
    this.choose(this.record.faces.length - 1);
  }

  // Put the chosen point of the current face, or of a new one, and choose the next that has no place.
  async place(place) {
    if (!this.face) {
      const each = (value) => this.state.names.map(() => value);
      const face = { box: [0, 0, 0, 0], score: 1, points: each(UNPLACED), confidence: each(1), visible: each(true) };
      this.current = this.record.faces.push(face) - 1;
    }
    const point = this.chosen ?? 0;
    this.move(point, place);
    await this.commit();
    const next = this.face.points.findIndex((other, number) => number > point && !isPlaced(other));
    this.chosen = next < 0 ? null : next;
  }
}
