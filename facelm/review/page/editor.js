// The review's state, and every change to it.
//
// The record is always as the server last gave it. A change edits a copy, which the server stores only if the record
// is still of the version that the copy was made from. So all that a person did is in the record, and none in the page.

import { Refused, ask, photoOf } from "./server.js";
import { isPlaced } from "./view.js";

const UNPLACED = [null, null];
const AHEAD = 2;

// Labels, and corrections that do not say otherwise, are a person's throughout.
export const pinsOf = (face) => face.pinned ?? face.points.map(() => ["labelled", "corrected"].includes(face.origin));
const nextToPlace = (face) => face.points.findIndex((point, number) => !isPlaced(point) && face.pinned?.[number] === false);
const contentOf = ({ faces, reviewed, edited }) => structuredClone({ faces, reviewed, edited });

function pin(face, point, place) {
  face.pinned = pinsOf(face).with(point, true);
  face.points[point] = place.map((value) => (value === null ? null : Math.round(100 * value) / 100));
  [face.confidence[point], face.visible[point], face.origin] = [1, true, "corrected"];
}

export class Editor {
  queue = [];
  position = 0;
  record = null; // With its `number` and `photo`.
  current = 0; // The face, or one past the last for a new one...
  chosen = null; // ...and its point.
  turn = 0; // Rises whenever another face comes up, so that an action can tell whether it was meant for this one.
  undos = [];
  redos = [];
  #isPlacing = false; // The person is going from photo to photo, placing every point.

  // `moved()` is called when another photo or face is to be shown.
  constructor(state, moved) {
    Object.assign(this, { state, moved });
  }

  get face() {
    return this.record?.faces[this.current];
  }

  // Whether a click puts the chosen point.
  get awaitsPoint() {
    return Boolean(this.record?.photo) && this.chosen !== null && !(this.face && isPlaced(this.face.points[this.chosen]));
  }

  isDone(face, record = this.record) {
    return Boolean(face.confirmed) || face.origin === "accepted" || (record.reviewed && face.origin === "corrected");
  }

  async filter(wanted) {
    this.queue = await ask(`queue/${wanted}`);
    await this.go(0);
  }

  async go(position) {
    const bounded = Math.min(Math.max(position, 0), this.queue.length);
    await this.open(this.queue[bounded]);
    this.position = bounded;
    this.queue.slice(bounded + 1, bounded + 1 + AHEAD).forEach((number) => photoOf(number));
  }

  async open(number) {
    const [record, photo] = number === undefined ? [] : await Promise.all([ask(`records/${number}`), photoOf(number)]);
    this.record = record ? { ...record, number, photo } : null;
    this.choose(this.leastSure() ?? 0);
  }

  choose(number) {
    this.current = number;
    this.turn += 1;
    if (this.face) this.chosen = nextToPlace(this.face) < 0 ? null : nextToPlace(this.face);
    else this.chosen = this.#isPlacing || !this.state.hasModel ? 0 : null;
    this.moved();
  }

  beginPlacing() {
    this.#isPlacing = true;
    if (this.record) this.choose(this.record.faces.length);
  }

  cancel() {
    [this.#isPlacing, this.chosen] = [false, null];
  }

  leastSure() {
    const rank = (face) => (face.origin === "corrected" ? -1 : face.score);
    const waiting = [...(this.record?.faces ?? []).entries()].filter(([, face]) => !this.isDone(face));
    return waiting.toSorted(([, one], [, other]) => rank(one) - rank(other))[0]?.[0];
  }

  // `edit(face, faces)` changes copies. With `concludes`, the photo is reviewed if no face is left to confirm.
  async change(edit, concludes = false) {
    const { record, current, chosen } = this;
    const copy = contentOf(record);
    for (const face of copy.faces) face.confirmed = this.isDone(face);
    await edit(copy.faces[current], copy.faces);
    copy.faces = copy.faces.filter((face) => face.points.some(isPlaced));
    copy.reviewed = (concludes || record.reviewed) && copy.faces.every((face) => face.confirmed);
    const before = { content: contentOf(record), version: record.version };
    const saved = await this.save(record.number, { ...copy, edited: true, version: record.version });
    this.undos.push({ number: record.number, current, chosen, before, after: { content: contentOf(saved), version: saved.version } });
    this.redos = [];
  }

  async save(number, content) {
    const { record, state } = await ask(`records/${number}`, "PUT", content);
    Object.assign(this.state, state);
    if (this.record?.number === number) Object.assign(this.record, record);
    return record;
  }

  async undo() {
    // Points that were left out before the first click are not saved yet.
    if (this.record && !this.face && this.chosen > 0) this.chosen -= 1;
    else await this.replay(this.undos, this.redos, "after", "before");
  }

  async redo() {
    await this.replay(this.redos, this.undos, "before", "after");
  }

  // It is refused unless the photo is exactly as the step left it.
  async replay(from, to, now, then) {
    const step = from.at(-1);
    if (!step) return;
    if (this.record?.number !== step.number) {
      await this.open(step.number);
      if (this.queue.includes(step.number)) this.position = this.queue.indexOf(step.number);
    }
    let saved;
    try {
      saved = await this.save(step.number, { ...step[then].content, version: step[now].version, restores: true });
    } catch (error) {
      if (error.status === 409) from.pop();
      throw error;
    }
    to.push(from.pop());
    // The earlier state is back under a new version, by which the steps that meet there know it from now on.
    const restored = step[then].version;
    const sides = [...from, ...to].filter(({ number }) => number === step.number).flatMap(({ before, after }) => [before, after]);
    for (const side of sides) if (side.version === restored) side.version = saved.version;
    const isOther = this.current !== step.current || !this.face;
    if (isOther) this.choose(step.current);
    if (then === "before") this.chosen = step.chosen;
    else if (this.face) this.chosen = nextToPlace(this.face) < 0 ? step.chosen : nextToPlace(this.face);
  }

  async accept() {
    if (!this.record?.photo) return this.go(this.position + 1);
    if (this.face && nextToPlace(this.face) >= 0) {
      this.chosen = nextToPlace(this.face);
      throw new Refused(0, "Some points have no place yet. Click them, or press U to leave each out.");
    }
    await this.change((face) => {
      if (face) Object.assign(face, { confirmed: true, origin: face.origin === "corrected" ? face.origin : "accepted" });
    }, true);
    await this.onward();
  }

  async reject() {
    if (!this.face) return;
    await this.change((_, faces) => faces.splice(this.current, 1), true);
    await this.onward();
  }

  async onward() {
    if (this.leastSure() === undefined) await this.go(this.position + 1);
    else this.choose(this.leastSure());
  }

  // With `follows`, the points that nobody has placed move to agree.
  async move(point, place, follows) {
    await this.change(async (face) => {
      const earlier = structuredClone(face.points);
      pin(face, point, place);
      if (follows) await this.#follow(face, earlier);
    });
  }

  async refit() {
    if (this.face?.pinned && this.state.hasModel) await this.change((face) => this.#follow(face, face.points));
  }

  async #follow(face, earlier) {
    if (face.pinned.every(Boolean) || nextToPlace(face) >= 0) return;
    const pins = face.points.map((point, number) => (face.pinned[number] ? point : UNPLACED));
    const { points } = await ask(`records/${this.record.number}/refit`, "POST", { points: earlier, pins });
    face.points = face.points.map((point, number) => (face.pinned[number] ? point : points[number]));
  }

  async cover() {
    const point = this.chosen;
    if (!this.face || point === null || this.awaitsPoint) return;
    await this.change((face) => {
      pin(face, point, face.points[point]);
      face.covered ??= face.points.map(() => false);
      face.covered[point] = !face.covered[point];
    });
  }

  async unlabel() {
    if (this.chosen === null || !this.record) return;
    if (this.face) await this.place(UNPLACED);
    else this.chosen = Math.min(this.chosen + 1, this.state.names.length - 1);
  }

  async addBox([[x0, y0], [x1, y1]]) {
    const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
    const { face } = await ask(`records/${this.record.number}/fit`, "POST", { box });
    await this.change((_, faces) => faces.push(face));
    this.choose(this.record.faces.length - 1);
  }

  // Put the chosen point, and choose the next that has no place. The last one finishes the face.
  async place(place) {
    const point = this.chosen;
    const isFirstPass = !this.face || nextToPlace(this.face) >= 0;
    const waiting = this.face?.points.filter((other, number) => number !== point && !isPlaced(other) && !pinsOf(this.face)[number]);
    const finishes = isFirstPass && (waiting ? !waiting.length : point === this.state.names.length - 1);
    await this.change((stored, faces) => {
      const face = stored ?? faces[faces.push(this.#newFace(point)) - 1];
      pin(face, point, place);
      if (finishes) face.confirmed = true;
    }, finishes);
    this.chosen = this.face && nextToPlace(this.face) >= 0 ? nextToPlace(this.face) : null;
    if (finishes) await this.onward();
  }

  // The points before the first that is placed have been left out.
  #newFace(first) {
    const each = (value) => this.state.names.map(() => structuredClone(value));
    const pinned = this.state.names.map((_, number) => number < first);
    return { box: [0, 0, 0, 0], score: 1, points: each(UNPLACED), confidence: each(1), visible: each(true), pinned };
  }
}
