// The page: keys, the pointer and the panel.

import { Editor, isDone } from "./editor.js";
import { Refused, ask } from "./server.js";
import { View, boundsOf, isPlaced } from "./view.js";

const element = (id) => document.getElementById(id);
const PULSE_MILLISECONDS = 1000;
const NUDGE_PIXELS = 2; // On screen; five times as far with Shift.
const LOST = "facelm is not answering, so nothing more can be saved. Start it again, and open the address that it prints.";

const editor = new Editor(await ask("state"), () => showFace(true));
const { state } = editor;
const ui = { drawingBox: false, box: null, hidden: false, onFace: false, pending: 0, lost: false, notice: "", drag: null };
const view = new View(element("canvas"), () => ({
  ...state,
  ...ui,
  ...(editor.record ?? { faces: [] }),
  current: editor.current,
  chosen: editor.chosen,
  numbers: element("numbers").checked,
}));
export { editor, view };

let work = Promise.resolve();

// Queue a change. If it fails, the page goes back to what is on disk.
function run(change) {
  ui.pending += 1;
  render();
  work = work.then(async () => {
    try {
      ui.notice = "";
      await change();
    } catch (error) {
      ui.lost = !(error instanceof Refused) || error.status === 403;
      ui.notice = `${error.message} Your last change was not saved.`;
      if (editor.record) await editor.open(editor.record.number).catch(() => Object.assign(editor.record, structuredClone(editor.saved)));
    }
    ui.pending -= 1;
    render();
  });
}

function showFace(onFace) {
  const { face, record } = editor;
  ui.onFace = Boolean(onFace && face && face.points.filter(isPlaced).length > 2);
  ui.drawingBox = false;
  if (ui.onFace) view.frame(boundsOf(face.points), 0.68);
  else if (record?.width) view.frame([0, 0, record.width, record.height], 0.96);
  render();
}

// Whether a click puts a point, as against choosing one.
function isPlacing() {
  const { face, record, chosen } = editor;
  if (!record?.photo || ui.drawingBox) return false;
  return face ? chosen !== null && !isPlaced(face.points[chosen]) : chosen !== null || !state.hasModel;
}

function hint() {
  const { record, chosen } = editor;
  if (!record) return editor.queue.length ? "That was the last photo of this queue." : "No photo matches this filter.";
  if (!record.photo) return record.error || "This photo cannot be shown.";
  if (ui.drawingBox) return "Drag a box over the face, from brows to chin.";
  if (isPlacing()) return `Click point ${pointName(chosen ?? 0)}, or press U to leave it out.`;
  return record.faces.length ? "" : "No face was found. Press B to draw a box, or Enter if there is none.";
}

const pointName = (point) => (state.names[point] === String(point) ? String(point) : `${point}: ${state.names[point]}`);
const make = (tag, text, properties = {}) => Object.assign(document.createElement(tag), { textContent: text, ...properties });

function render() {
  const { record, face, queue, position, chosen } = editor;
  const alert = ui.lost ? LOST : ui.notice || state.failure;
  const texts = {
    name: record?.name ?? "",
    position: record ? `${(position + 1).toLocaleString()} of ${queue.length.toLocaleString()}` : "",
    done: `${state.done.toLocaleString()} of ${state.total.toLocaleString()} reviewed`,
    saved: ui.lost ? "Offline" : ui.pending ? "Saving…" : ui.drag?.moved ? "Editing" : "Saved",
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
      className: isDone(each) ? "done" : "",
      ariaPressed: String(number === editor.current),
      onclick: () => run(() => editor.choose(number)),
    }),
  );
  element("faces").replaceChildren(...chips);
  const hasPoint = Boolean(face) && chosen !== null;
  const enabled = {
    accept: record, reject: face, previous: position > 0, next: record, undo: editor.undos.length, redo: editor.redos.length,
    cover: hasPoint, unlabel: hasPoint, box: record?.photo && state.hasMean, place: record?.photo, refit: face?.start, zoom: face,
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
  editor.move(editor.chosen, [point[0] + right * pixels, point[1] + down * pixels]);
  await editor.commit();
}

async function unlabel() {
  if (!isPlacing()) return editor.unlabel();
  const next = (editor.chosen ?? 0) + 1;
  editor.chosen = next < state.names.length ? next : null;
}

const ACTIONS = {
  accept: () => editor.accept(),
  reject: () => editor.reject(),
  next: () => editor.go(editor.position + 1),
  previous: () => editor.go(editor.position - 1),
  undo: () => editor.replay(editor.undos, editor.redos, "before"),
  redo: () => editor.replay(editor.redos, editor.undos, "after"),
  cover: () => editor.cover(),
  unlabel,
  refit: () => editor.face?.start && editor.refit(),
  zoom: () => showFace(!ui.onFace),
  box: () => {
    const wanted = !ui.drawingBox && state.hasMean && Boolean(editor.record?.photo);
    if (ui.onFace) showFace(false);
    ui.drawingBox = wanted;
  },
  place: () => editor.record && Object.assign(editor, { current: editor.record.faces.length, chosen: 0 }),
  cancel: () => ([ui.drawingBox, editor.chosen] = [false, null]),
  numbers: () => element("numbers").click(),
  before: () => step(-1),
  after: () => step(1),
  nearer: () => view.zoom(1.4, editor.face?.points[editor.chosen]?.every(Number.isFinite) ? editor.face.points[editor.chosen] : null),
  farther: () => view.zoom(1 / 1.4),
};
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
  else if (ARROWS[key]) run(() => nudge(...ARROWS[key].map((value) => value * (event.shiftKey ? 5 : 1))));
  else if (!KEYS[key]) return;
  // A key that is held must not accept or reject faces that nobody has seen.
  else if (!(event.repeat && ["accept", "reject"].includes(KEYS[key]))) run(ACTIONS[key === "z" && event.shiftKey ? "redo" : KEYS[key]]);
  event.preventDefault();
  view.draw();
});
addEventListener("keyup", () => {
  ui.hidden = false;
  view.draw();
});
// A click leaves the focus on the page, so that Enter still accepts.
document.querySelector("aside").addEventListener("click", () => document.activeElement.blur());
for (const button of document.querySelectorAll("[data-action]")) button.onclick = () => run(ACTIONS[button.dataset.action]);
element("numbers").onchange = () => view.draw();
element("filter").onchange = (event) => {
  event.target.blur();
  run(() => editor.filter(event.target.value));
};

view.canvas.onwheel = (event) => {
  event.preventDefault();
  view.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), view.toPhoto(event));
};
view.canvas.onpointerdown = (event) => {
  if (!editor.record?.photo || event.button > 1) return;
  const place = view.toPhoto(event);
  const taken = !event.button && !ui.drawingBox && !isPlacing() && view.pointAt(place);
  if (taken) [editor.current, editor.chosen] = taken;
  ui.drag = { start: place, screen: [event.clientX, event.clientY], from: taken && editor.face.points[editor.chosen], moved: false };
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
  else if (drag.from) editor.move(editor.chosen, drag.from.map((value, axis) => value + place[axis] - drag.start[axis]));
  else view.pan(...place.map((value, axis) => (value - drag.start[axis]) * view.scale));
  view.draw();
};
view.canvas.onpointerup = view.canvas.onpointercancel = (event) => {
  const { drag, box } = ui;
  [ui.drag, ui.box] = [null, null];
  if (box) run(() => editor.addBox(box));
  else if (drag?.from && drag.moved) run(() => (element("follow").checked ? editor.refit() : editor.commit()));
  else if (drag && !drag.moved && !event.button && isPlacing()) run(() => isPlacing() && editor.place(drag.start));
  render();
};
addEventListener("beforeunload", (event) => ui.pending && event.preventDefault());

setInterval(async () => {
  const fresh = await ask("state").catch(() => null);
  const hasChanged = ui.lost !== !fresh || (fresh && (fresh.done !== state.done || fresh.failure !== state.failure));
  ui.lost = !fresh;
  if (!ui.pending) Object.assign(state, fresh);
  if (hasChanged) render();
}, PULSE_MILLISECONDS);

element("follow").checked = state.hasModel;
element("numbers").checked = state.names.length <= 30;
run(() => editor.filter(element("filter").value));
