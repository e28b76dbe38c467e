// Balls and sticks on a plain canvas, painted from back to front.
for (const canvas of document.querySelectorAll("canvas[data-scene]")) {
  const { symbols, positions, radii, colours, bonds } = JSON.parse(canvas.dataset.scene);
  const reach = Math.max(...positions.map((p, i) => Math.hypot(...p) + radii[i]));
  let zoom = 0.95;
  canvas.title = [...new Set(symbols)].join(", ");

  const draw = () => {
    const size = (canvas.width = canvas.height = canvas.clientWidth * devicePixelRatio);
    const scale = (zoom * size) / 2 / reach;
    const pen = canvas.getContext("2d");
    pen.setTransform(scale, 0, 0, -scale, size / 2, size / 2);
    const stick = (i, j) => {
      const [a, b] = [positions[i], positions[j]];
      const length = Math.hypot(...a.map((x, k) => b[k] - x));
      const along = (share) => [0, 1].map((k) => a[k] + share * (b[k] - a[k]));
      pen.beginPath();
      pen.moveTo(...along(radii[i] / length));
      pen.lineTo(...along(1 - radii[j] / length));
      Object.assign(pen, { strokeStyle: "#777", lineWidth: 0.16, lineCap: "round" }).stroke();
    };
    const ball = (i) => {
      const [[x, y, z], r] = [positions[i], radii[i]];
      const shine = pen.createRadialGradient(x - r / 3, y + r / 3, 0, x, y, r);
      shine.addColorStop(0, "#fff");
      shine.addColorStop(0.55, colours[i]);
      pen.beginPath();
      pen.arc(x, y, r, 0, 2 * Math.PI);
      Object.assign(pen, { fillStyle: shine }).fill();
      Object.assign(pen, { fillStyle: `rgba(0, 0, 0, ${0.18 * (1 - z / reach)})` }).fill();
      Object.assign(pen, { strokeStyle: "#333", lineWidth: 0.03 }).stroke();
    };
    [
      ...bonds.map(([i, j]) => [(positions[i][2] + positions[j][2]) / 2, () => stick(i, j)]),
      ...positions.map((p, i) => [p[2], () => ball(i)]),
    ]
      .sort((a, b) => a[0] - b[0])
      .forEach(([, paint]) => paint());
  };

  const turn = (right, down) => {
    for (const [axis, angle] of [[0, right], [1, -down]]) {
      const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
      for (const p of positions) {
        [p[axis], p[2]] = [cos * p[axis] + sin * p[2], cos * p[2] - sin * p[axis]];
      }
    }
    draw();
  };

  let last = null;
  canvas.onpointerdown = (event) => {
    last = event;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointerup = canvas.onpointercancel = () => (last = null);
  canvas.onpointermove = (event) => {
    if (!last) return;
    turn((event.clientX - last.clientX) / 80, (event.clientY - last.clientY) / 80);
    last = event;
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const factor = { "+": 1.2, "=": 1.2, "-": 1 / 1.2 }[event.key];
    if (event.ctrlKey || event.metaKey || !(step || factor)) return;
    event.preventDefault();
    zoom *= factor ?? 1;
    turn(...(step ?? [0, 0]).map((n) => n * 0.15));
  };
  new ResizeObserver(draw).observe(canvas);
}
