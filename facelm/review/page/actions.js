// Actions run one after another. Each applies to what the person saw when they asked for it, or not at all.

import { Refused } from "./server.js";

// For so long after an action has brought up another face, or has been refused, nobody has looked at what is shown.
const GLANCE_MILLISECONDS = 250;
const READING_MILLISECONDS = 1500;

export class Actions {
  pending = 0;
  notice = "";
  isLost = false;
  #work = Promise.resolve();
  #refusals = 0;
  #unseenUntil = 0;

  // `changed()` is called whenever there is something new to show.
  constructor(editor, changed) {
    Object.assign(this, { editor, changed });
  }

  // What is in view now, for an action that is asked for now or at the end of a drag.
  get sight() {
    return { turn: this.editor.turn, isFresh: performance.now() < this.#unseenUntil };
  }

  // With a `sight`, it is dropped if that face is no longer up, or had only just come up.
  run(action, sight = null) {
    const [refusals, asked] = [this.#refusals, performance.now()];
    this.pending += 1;
    this.changed();
    this.#work = this.#work.then(async () => {
      const { turn } = this.editor;
      const isStale = refusals !== this.#refusals || (sight && (sight.isFresh || sight.turn !== turn));
      try {
        if (!isStale) {
          await action();
          this.notice = "";
          if (sight && this.editor.turn !== turn) this.#unseenUntil = asked + GLANCE_MILLISECONDS;
        }
      } catch (error) {
        await this.#recover(error);
      }
      this.pending -= 1;
      this.changed();
    });
  }

  async #recover(error) {
    this.isLost = !(error instanceof Refused) || error.status === 403;
    this.notice = `${error.message} ${error.status === 0 ? "" : "Your last change was not saved."}`;
    if (error.status === 409) {
      await this.editor.open(this.editor.record.number).catch(() => (this.isLost = true));
      this.#unseenUntil = performance.now() + READING_MILLISECONDS;
    }
    this.#refusals += 1;
  }
}
