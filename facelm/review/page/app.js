// The page: keys, the pointer and the panel.

import { Actions } from "./actions.js";
import { Editor } from "./editor.js";
import { Guide } from "./guide.js";
import { ask } from "./server.js";
import { View, boundsOf, isPlaced } from "./view.js";

const element = (id) => document.getElementById(id);
const PULSE_MILLISECONDS = 1000;
const PULSE_PATIENCE_MILLISECONDS = 4000;
const NUDGE_PIXELS = 2; // On screen; five times as far with Shift.
const LOST = "facelm is not answering, so nothing more can be saved. If it has ended, start it again and open the address that it prints.";

const editor = new Editor(await ask("state"), () => showFace(true));
const { state } = editor;
const actions = new Actions(editor, render);
const guide = new Guide(element("guide"), state);
// `moved` is a point that is being dragged or saved: its face's number, its own, and its place.
const ui = { drawingBox: false, box: null, hidden: false, onFace: false, drag: null, moved: null };
const view = new View(element("canvas"), () => ({
  ...state,
  ...ui,
  ...editor.record,
  faces: shownFaces(),
  current: editor.current,
  chosen: editor.chosen,
  numbers: element("numbers").checked,
}));
export { actions, editor, view };

function shownFaces() {
  const faces = editor.record?.faces ?? [];
  const { turn, face, point, place } = ui.moved ?? {};
  return turn === editor.turn && faces[face] ? faces.with(face, { ...faces[face], points: faces[face].points.with(point, place) }) : faces;
}

function showFace(onFace) {
  const { face, record } = editor;
  ui.onFace = Boolean(onFace && face && !editor.awaitsPoint && face.points.filter(isPlaced).length > 2);
  ui.drawingBox = false;
  if (ui.onFace) view.frame(boundsOf(face.points), 0.68);
  else if (record?.width) view.frame([0, 0, record.width, record.height], 0.96);
  render();
}

// Whether a click puts a point, as against choosing one.
const isPlacing = () => editor.awaitsPoint && !ui.drawingBox;

function hint() {
  const { record, chosen } = editor;
  if (!record) return editor.queue.length ? "That was the last photo of this queue." : "No photo matches this filter.";
  if (!record.photo) return record.error || "This photo cannot be shown.";
  if (ui.drawingBox) return `Drag a box over the ${state.noun}${state.noun === "face" ? ", from brows to chin" : ""}.`;
  if (isPlacing()) return `Click point ${pointName(chosen)}, or press U to leave it out.`;
  if (record.faces.length) return "";
  const ways = `Press ${state.mean.length ? "B to draw a box, " : ""}O to place points, or Enter if there is no ${state.noun}.`;
  return record.wasSearched ? `No ${state.noun} was found. ${ways}` : ways;
}

const pointName = (point) => (state.names[point] === String(point) ? String(point) : `${point}: ${state.names[point]}`);
const make = (tag, text, properties = {}) => Object.assign(document.createElement(tag), { textContent: text, ...properties });

function render() {
  if (!ui.drag && !actions.pending) ui.moved = null;
  const { record, face, queue, position, chosen } = editor;
  const alert = actions.isLost ? LOST : actions.notice || state.failure;
  const texts = {
    name: record?.name ?? "",
    position: record ? `${(position + 1).toLocaleString()} of ${queue.length.toLocaleString()}` : "",
    done: `${state.done.toLocaleString()} of ${state.total.toLocaleString()} reviewed`,
    saved: actions.isLost ? "Offline" : actions.pending ? "Saving…" : actions.notice ? "Not saved" : ui.moved ? "Editing" : "Saved",
    point: chosen === null ? "" : pointName(chosen),
    hint: hint(),
    alert,
  };
  for (const [id, text] of Object.entries(texts)) element(id).textContent = text;
  element("hint").hidden = !texts.hint;
  element("alert").hidden = !alert;
  element("saved").className = texts.saved === "Saved" ? "" : "pending";
  element("progress").value = state.done / state.total;
  element("findings").replaceChildren(...(record?.findings ?? []).map((text) => make("li", text)));
  const chips = (record?.faces ?? []).map((each, number) =>
    make("button", `${number + 1} · ${each.origin && each.origin !== "model" ? each.origin : each.score.toFixed(2)}`, {
      className: editor.isDone(each) ? "done" : "",
      ariaPressed: String(number === editor.current),
      onclick: () => actions.run(() => editor.choose(number), actions.sight),
    }),
  );
  element("faces").replaceChildren(...chips);
  chips[editor.current]?.scrollIntoView({ block: "nearest" });
  guide.show(isPlacing() ? chosen : null, record?.number);
  const hasPoint = Boolean(face) && chosen !== null;
  const enabled = {
    accept: record, reject: face, previous: position > 0, next: record, undo: editor.undos.length, redo: editor.redos.length,
    cover: hasPoint, unlabel: chosen !== null, box: record?.photo && state.mean.length, place: record?.photo, refit: face?.pinned && state.hasModel, zoom: face,
  };
  for (const button of document.querySelectorAll("[data-action]")) button.disabled = !enabled[button.dataset.action];
  view.canvas.style.cursor = ui.drawingBox || isPlacing() ? "crosshair" : "grab";
  view.draw();
}

function step(by) {
  if (!editor.face) return;
  const count = state.names.length;
  editor.chosen = editor.chosen === null ? 0 : (editor.chosen + by + count) % count;
}

async function nudge(right, down) {
  const point = editor.face?.points[editor.chosen];
  if (!point || !isPlaced(point)) return view.pan(-20 * right, -20 * down);
  const pixels = Math.min(NUDGE_PIXELS / view.scale, 1);
  await editor.move(editor.chosen, [point[0] + right * pixels, point[1] + down * pixels], false);
}

const ACTIONS = {
  accept: () => editor.accept(),
  reject: () => editor.reject(),
  next: () => editor.go(editor.position + 1),
  previous: () => editor.go(editor.position - 1),
  undo: () => editor.undo(),
  redo: () => editor.redo(),
  cover: () => editor.cover(),
  unlabel: () => editor.unlabel(),
  refit: () => editor.refit(),
  zoom: () => showFace(!ui.onFace),
  box: () => {
    const wanted = !ui.drawingBox && state.mean.length > 0 && Boolean(editor.record?.photo);
    if (ui.onFace) showFace(false);
    ui.drawingBox = wanted;
  },
  place: () => editor.beginPlacing(),
  cancel: () => {
    ui.drawingBox = false;
    editor.cancel();
  },
  numbers: () => element("numbers").click(),
  before: () => step(-1),
  after: () => step(1),
  nearer: () => view.zoom(1.4, editor.face?.points[editor.chosen]?.every(Number.isFinite) ? editor.face.points[editor.chosen] : null),
  farther: () => view.zoom(1 / 1.4),
};
// These change the face that is up, so they are for that one alone.
const EDITS = ["accept", "reject", "cover", "unlabel", "refit"];
const perform = (name) => actions.run(ACTIONS[name], EDITS.includes(name) ? actions.sight : null);
const KEYS = {
  enter: "accept", a: "accept", x: "reject", delete: "reject", n: "next", p: "previous", z: "undo", y: "redo", c: "cover",
  u: "unlabel", r: "refit", f: "zoom", b: "box", o: "place", escape: "cancel", l: "numbers", ",": "before", ".": "after",
  "+": "nearer", "=": "nearer", "-": "farther",
};
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && !"zy".includes(key));
  if (isBrowsers || ui.drag || event.target.tagName === "SELECT" || (event.target.tagName === "BUTTON" && key === "enter")) return;
  if (key === "h") ui.hidden = true;
  else if (ARROWS[key]) actions.run(() => nudge(...ARROWS[key].map((value) => value * (event.shiftKey ? 5 : 1))), actions.sight);
  else if (!KEYS[key]) return;
  // A key that is held must not accept or reject faces that nobody has seen.
  else if (!(event.repeat && ["accept", "reject"].includes(KEYS[key]))) perform(key === "z" && event.shiftKey ? "redo" : KEYS[key]);
  event.preventDefault();
  view.draw();
});
addEventListener("keyup", () => {
  ui.hidden = false;
  view.draw();
});
// A click leaves the focus on the page, so that Enter still accepts.
document.querySelector("aside").addEventListener("click", () => document.activeElement.blur());
for (const button of document.querySelectorAll("[data-action]")) button.onclick = () => perform(button.dataset.action);
element("numbers").onchange = () => view.draw();
element("filter").onchange = (event) => {
  event.target.blur();
  actions.run(() => editor.filter(event.target.value));
};

view.canvas.onwheel = (event) => {
  event.preventDefault();
  view.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), view.toPhoto(event));
};
view.canvas.onpointerdown = (event) => {
  if (!editor.record?.photo || event.button > 1) return;
  const place = view.toPhoto(event);
  // A point that was left out is put back only by a click on nothing else.
  const isFirstPass = isPlacing() && editor.face?.pinned?.[editor.chosen] !== true && editor.face?.origin !== "labelled";
  const taken = !event.button && !ui.drawingBox && !isFirstPass && view.pointAt(place);
  const { sight } = actions;
  if (taken) actions.run(() => ([editor.current, editor.chosen] = taken), sight);
  const from = taken && shownFaces()[taken[0]].points[taken[1]];
  ui.drag = { start: place, screen: [event.clientX, event.clientY], taken, from, sight, moved: false };
  view.canvas.setPointerCapture(event.pointerId);
  render();
};
view.canvas.onpointermove = (event) => {
  const { drag } = ui;
  if (!drag) return;
  const place = view.toPhoto(event);
  drag.moved ||= Math.hypot(event.clientX - drag.screen[0], event.clientY - drag.screen[1]) > 2;
  if (!drag.moved) return;
  if (ui.drawingBox) ui.box = [drag.start, place];
  else if (drag.taken) {
    const [face, point] = drag.taken;
    ui.moved = { turn: drag.sight.turn, face, point, place: drag.from.map((value, axis) => value + place[axis] - drag.start[axis]) };
  } else view.pan(...place.map((value, axis) => (value - drag.start[axis]) * view.scale));
  view.draw();
};
view.canvas.onpointerup = (event) => {
  const { drag, box, moved } = ui;
  [ui.drag, ui.box] = [null, null];
  if (box) actions.run(() => editor.addBox(box), drag.sight);
  else if (drag?.taken && drag.moved) actions.run(() => editor.move(moved.point, moved.place, element("follow").checked), drag.sight);
  else if (drag && !drag.taken && !drag.moved && !event.button) actions.run(() => isPlacing() && editor.place(drag.start), drag.sight);
  render();
};
view.canvas.onpointercancel = () => {
  [ui.drag, ui.box] = [null, null];
  render();
};
addEventListener("beforeunload", (event) => actions.pending && event.preventDefault());

setInterval(async () => {
  const fresh = await ask("state", "GET", undefined, PULSE_PATIENCE_MILLISECONDS).catch(() => null);
  const isBack = actions.isLost && fresh;
  const hasChanged = actions.isLost !== !fresh || (fresh && (fresh.done !== state.done || fresh.failure !== state.failure));
  actions.isLost = !fresh;
  if (!actions.pending) Object.assign(state, fresh);
  // A change that got no answer may have been saved after all.
  if (isBack && actions.notice && editor.record) actions.run(() => editor.open(editor.record.number));
  if (hasChanged) render();
}, PULSE_MILLISECONDS);

element("follow").checked = state.hasModel;
element("numbers").checked = state.names.length <= 30;
actions.run(() => editor.filter(element("filter").value));
