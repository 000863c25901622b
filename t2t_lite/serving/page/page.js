// Text from the user or the model reaches the page through textContent alone.
const $ = (id) => document.getElementById(id);
const MAX_LINES_SHOWN = 1000;
const MAX_CELLS = 20000;
const CELL = 20;
const LETTER = 7.3;
const MAX_LABEL = 16;

let model = null;
let fileUrl = null; // An image or a recording, as a data URL.
let inspection = 0; // A counter, so that a slow response cannot replace a newer one.

const takesFiles = () => ["image", "audio"].includes(model.inputs);
const writesText = () => model.targets === "symbol";

function make(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function draw(tag, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

async function request(route, body, tries = 5) {
  const headers = { "Content-Type": "application/json", "X-API-Key": $("key").value.trim() };
  const response = await fetch(route, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server does not answer. Is it still running?")));
  if (response.status === 503 && tries > 1) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    return request(route, body, tries - 1);
  }
  $("key-form").hidden = response.status !== 401;
  if (response.status === 401) throw new Error("This server needs its API key. Enter it above.");
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

/** Wraps an action as an event handler that shows its errors. */
const handler = (action) => async (event) => {
  $("error").textContent = "";
  try {
    await action(event);
  } catch (error) {
    $("error").textContent = error.message;
  }
};

async function connect() {
  model = await request("v1/model");
  $("beams").max = model.limits.max_beam_size;
  $("beams").value = model.beam_size;
  $("beams-label").hidden = model.targets === "real";
  $("input").hidden = takesFiles();
  $("file-name").hidden = !takesFiles();
}

function choice(output, before, after, flags, action) {
  const button = make("button", "choice", "");
  button.append(
    ...(before ? [make("span", "number", before)] : []),
    make("span", "text", output?.text ?? ""),
    ...flags.map((flag) => make("span", "flag", flag)),
    ...(after ? [make("span", "number", after)] : []),
  );
  button.onclick = handler(() => {
    for (const other of button.parentNode.children) other.setAttribute("aria-pressed", other === button);
    return action();
  });
  return button;
}

async function decode() {
  if ($("decode").disabled) return;
  if (!model) await connect();
  const inputs = takesFiles() ? [fileUrl ?? ""] : $("input").value.replace(/\n$/, "").split("\n");
  if (!inputs.some((line) => line.trim())) throw new Error("There is nothing to decode yet.");
  const beams = $("beams-label").hidden ? 1 : Number($("beams").value);
  const started = performance.now();
  const results = [];
  let warned = 0;
  $("decode").disabled = $("download").hidden = $("details").hidden = true;
  $("lines").replaceChildren();
  try {
    while (results.length < inputs.length) {
      $("status").textContent = `${results.length} of ${inputs.length} lines`;
      const some = inputs.slice(results.length, results.length + Math.min(model.limits.max_lines, 64));
      const answer = await request("v1/decode", { inputs: some, beam_size: beams, n_best: beams }).catch((error) =>
        // The server's own settings, such as return_beams, may rule out n_best.
        error.status === 400 ? request("v1/decode", { inputs: some, beam_size: beams }) : Promise.reject(error));
      answer.outputs.forEach((outputs, i) => addLine(some[i], outputs, answer.warnings[i], results.push(outputs)));
      warned += answer.warnings.filter((warnings) => warnings.length).length;
    }
  } catch (error) {
    error.message = error.message.replace(/^Line (\d+)/, (_, n) => `Line ${results.length + Number(n)}`);
    throw error;
  } finally {
    $("decode").disabled = false;
  }
  offerDownload(results, warned, (performance.now() - started) / 1000);
  $("lines").children[results.findIndex((outputs) => outputs.length)]?.click();
}

function addLine(input, outputs, warnings, number) {
  if (number > MAX_LINES_SHOWN) return;
  $("lines").append(choice(outputs[0], String(number), "", warnings, () => showAlternatives(input, outputs)));
}

function offerDownload(results, warned, seconds) {
  const lines = results.map(([best]) => `${(best?.text ?? "").replace(/[\r\n]/g, " ")}\n`);
  URL.revokeObjectURL($("download").href);
  $("download").href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
  $("download").hidden = false;
  $("status").textContent = [
    `${results.length} line${results.length === 1 ? "" : "s"} in ${seconds.toFixed(2)} s`,
    warned && `${warned} with warnings`,
    results.length > MAX_LINES_SHOWN && `the first ${MAX_LINES_SHOWN} are shown`,
  ].filter(Boolean).join("; ");
}

function showAlternatives(input, outputs) {
  $("details").hidden = !outputs.length;
  $("alternatives").replaceChildren(
    ...outputs.map((output) =>
      choice(output, "", output.score?.toFixed(2), output.is_cut ? ["cut short"] : [], () => inspect(input, output.text))),
  );
  $("alternatives").firstChild?.click();
}

async function inspect(input, output) {
  const own = ++inspection;
  $("pieces-part").hidden = !writesText();
  $("map-part").hidden = !writesText() || model.inputs !== "symbol";
  if ($("pieces-part").hidden) return;
  const pair = model.inputs ? { inputs: [input], targets: [output] } : { targets: [input + output] };
  const [scored] = (await request("v1/score", pair)).scores;
  if (own !== inspection) return;
  $("pieces").replaceChildren(...scored.pieces.map((text, i) => piece(text, scored.log_probs[i])));
  if ($("map-part").hidden) return;
  const attention = await request("v1/attention", { input, output }).catch((error) => error);
  if (own === inspection) showMap(attention);
}

function piece(text, logProbability) {
  const share = `${(100 * Math.exp(logProbability ?? -Infinity)).toFixed(0)}%`;
  const chip = Object.assign(make("span", "piece", text), { title: share });
  chip.style.setProperty("--share", share);
  return chip;
}

function showMap({ input_pieces: across, output_pieces: down, weights, message }) {
  const obstacle = message ?? (across.length * down.length > MAX_CELLS ? "The line is too long to draw." : null);
  $("map-note").textContent = obstacle ?? "Each row shows where in the input the model looks as it generates that token.";
  if (obstacle) return $("map").replaceChildren();
  const label = (text) => [...text].slice(0, MAX_LABEL).join("");
  const [left, top] = [down, across].map((all) => 10 + LETTER * Math.max(...all.map((x) => label(x).length)));
  const size = { width: left + CELL * across.length, height: top + CELL * down.length };
  const picture = draw("svg", { ...size, role: "img", "aria-label": "Attention of the output to the input" });
  across.forEach((text, column) => {
    const transform = `translate(${left + CELL * (column + 0.7)} ${top - 6}) rotate(-90)`;
    picture.append(draw("text", { transform }, label(text)));
  });
  down.forEach((text, row) => {
    const y = top + CELL * row;
    picture.append(draw("text", { x: left - 6, y: y + 0.7 * CELL, "text-anchor": "end" }, label(text)));
    weights[row].forEach((weight, column) => {
      const place = { x: left + CELL * column, y, width: CELL - 1, height: CELL - 1, rx: 2 };
      const cell = draw("rect", { ...place, "fill-opacity": 0.04 + 0.96 * weight ** 0.7 });
      cell.append(draw("title", {}, `${text} ← ${across[column]}: ${weight.toFixed(2)}`));
      picture.append(cell);
    });
  });
  $("map").replaceChildren(picture);
}

/** As the decoder reads a file: UTF-8, or UTF-16 with its mark. */
async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    // A text area would make a line of a stray carriage return, and shift all that follow.
    if (!text.includes("\0")) return text.includes("\n") ? text.replace(/\r+\n/g, "\n").replace(/\r/g, " ") : text;
  } catch {
    // It gets the same answer as a file with NUL in it.
  }
  throw new Error(`${file.name} is not UTF-8 text. Save it as that.`);
}

async function open(file) {
  if (!file || $("decode").disabled) return;
  if (!model) await connect();
  if (takesFiles()) {
    fileUrl = await new Promise((resolve, reject) => {
      const onload = (event) => resolve(event.target.result);
      const onerror = () => reject(new Error(`${file.name} cannot be read.`));
      Object.assign(new FileReader(), { onload, onerror }).readAsDataURL(file);
    });
    $("file-name").textContent = file.name;
    $("preview").hidden = model.inputs !== "image";
    if (!$("preview").hidden) $("preview").src = fileUrl;
  } else {
    $("input").value = await textOf(file);
  }
  await decode();
}

$("decode").onclick = handler(decode);
$("open").onclick = () => $("file").click();
$("file").onchange = handler(() => open($("file").files[0]).finally(() => ($("file").value = "")));
$("input").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("decode").click();
};
$("key-form").onsubmit = handler((event) => {
  event.preventDefault();
  return connect();
});
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = handler((event) => {
  document.body.classList.remove("dropping");
  const { files } = event.dataTransfer;
  if (files.length) event.preventDefault();
  if (files.length > 1) throw new Error("Drop one file at a time.");
  return open(files[0]);
});
handler(connect)();
