// The canvas: a photo and its faces under zoom and pan. Points are [x, y] with pixel centres at whole numbers.

const COLOURS = { sure: "#3ddc84", doubtful: "#ff9f1c", pinned: "#4da3ff" };
const DOUBTFUL_BELOW = 0.6;
const REACH = 11; // Screen pixels within which a click takes a point.

export const isPlaced = (point) => point[0] !== null;

export function boundsOf(points) {
  const placed = points.filter(isPlaced);
  const [xs, ys] = [0, 1].map((axis) => placed.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export class View {
  scale = 1;
  origin = [0, 0]; // Where the photo's point (0, 0) is on the canvas.

  // `scene()` gives what to draw.
  constructor(canvas, scene) {
    Object.assign(this, { canvas, scene });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  toPhoto(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((value, axis) => (value - this.origin[axis]) / this.scale);
  }

  toCanvas(point) {
    return point.map((value, axis) => this.origin[axis] + value * this.scale);
  }

  // Show a box so that it takes this share of the canvas.
  frame([x0, y0, x1, y1], share) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.scale = Math.min(share * Math.min(width / (x1 - x0), height / (y1 - y0)), 16);
    this.origin = [width / 2 - ((x0 + x1) / 2) * this.scale, height / 2 - ((y0 + y1) / 2) * this.scale];
    this.draw();
  }

  zoom(factor, around = null) {
    const fixed = around ? this.toCanvas(around) : [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
    const change = Math.min(Math.max(this.scale * factor, 0.01), 64) / this.scale;
    this.scale *= change;
    this.origin = this.origin.map((value, axis) => fixed[axis] + (value - fixed[axis]) * change);
    this.draw();
  }

  pan(right, down) {
    this.origin = [this.origin[0] + right, this.origin[1] + down];
    this.draw();
  }

  // The face and point under a place, preferring the current face.
  pointAt([x, y]) {
    const { faces, current } = this.scene();
    let best = null;
    let least = Infinity;
    faces.forEach((face, faceNumber) =>
      face.points.forEach((point, pointNumber) => {
        const distance = isPlaced(point) ? Math.hypot(point[0] - x, point[1] - y) * this.scale : Infinity;
        const rank = distance + (faceNumber === current ? 0 : REACH);
        if (distance < REACH && rank < least) [best, least] = [[faceNumber, pointNumber], rank];
      }),
    );
    return best;
  }

  draw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.paint(this.scene());
    });
  }

  paint(scene) {
    const { canvas, scale } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d");
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.globalAlpha = 1;
    if (scene.photo) pen.drawImage(scene.photo, ...this.toCanvas([-0.5, -0.5]), scene.width * scale, scene.height * scale);
    if (scene.hidden) return;
    scene.faces.forEach((face, number) => this.paintFace(pen, face, number === scene.current, scene));
    if (scene.box) {
      const [[x0, y0], [x1, y1]] = scene.box.map((corner) => this.toCanvas(corner));
      Object.assign(pen, { globalAlpha: 1, strokeStyle: COLOURS.pinned, lineWidth: 2 });
      pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
    }
  }

  paintFace(pen, face, isCurrent, { outlines, names, chosen, numbers }) {
    const places = face.points.map((point) => (isPlaced(point) ? this.toCanvas(point) : null));
    const [x0, , x1] = boundsOf(face.points);
    const radius = Math.min(Math.max(((x1 - x0) * this.scale) / 12 / Math.sqrt(places.length), places.length < 30 ? 3.5 : 1.2), 4);
    Object.assign(pen, { globalAlpha: isCurrent ? 0.6 : 0.35, strokeStyle: "#fff", lineWidth: 1 });
    pen.beginPath();
    for (const outline of outlines) {
      outline.forEach((point, step) => {
        if (places[point]) pen[step && places[outline[step - 1]] ? "lineTo" : "moveTo"](...places[point]);
      });
    }
    pen.stroke();
    places.forEach((place, point) => {
      if (!place) return;
      const isDoubtful = face.confidence[point] < DOUBTFUL_BELOW && face.origin !== "accepted";
      const kind = face.pinned?.[point] ? "pinned" : isDoubtful ? "doubtful" : "sure";
      pen.globalAlpha = isCurrent && face.visible[point] ? 1 : 0.5;
      circle(pen, place, radius * (kind === "doubtful" ? 1.25 : 1), COLOURS[kind], face.covered?.[point]);
      if (isCurrent && numbers && point !== chosen) label(pen, place, String(point));
    });
    if (isCurrent && places[chosen]) {
      pen.globalAlpha = 1;
      circle(pen, places[chosen], radius + 6, "#fff", true);
      label(pen, [places[chosen][0] + 7, places[chosen][1] - 5], names[chosen]);
    }
  }
}

function circle(pen, [x, y], radius, colour, hollow) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { strokeStyle: "#000a", lineWidth: hollow ? 3 : 1.5 }).stroke();
  if (hollow) Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 }).stroke();
  else Object.assign(pen, { fillStyle: colour }).fill();
}

function label(pen, [x, y], text) {
  Object.assign(pen, { font: "12px system-ui, sans-serif", strokeStyle: "#000c", lineWidth: 3, lineJoin: "round", fillStyle: "#fff" });
  pen.strokeText(text, x + 6, y - 5);
  pen.fillText(text, x + 6, y - 5);
}
