// File and class names are only ever set as textContent, so they cannot become markup.
"use strict";

const ADVICE = {
  ok: "An app may act on this answer.",
  uncertain: "Do not act on this answer. Refer the image to a person.",
  unfamiliar: "This image is unlike those that the model was trained on. Refer it to a person.",
};
const NO_SERVICE = "The service did not answer. Check that it is running.";

const byId = (id) => document.getElementById(id);
let token = null; // kept only while the page is open
let model = null;
let lastUpload = Promise.resolve(); // images go one at a time, so that a large drop cannot fill the queue

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function notify(id, message) {
  byId(id).textContent = message ?? "";
  byId(id).hidden = !message;
}

function plain(message) {
  return message.replaceAll("`ok`", "“ok”");
}

function percent(probability) {
  return `${(100 * probability).toFixed(1)}%`;
}

function call(path, options = {}) {
  const headers = token === null ? {} : { Authorization: `Bearer ${token}` };
  return fetch(path, { ...options, headers });
}

async function showModel() {
  let reply;
  let body;
  try {
    reply = await call("model");
    body = await reply.json();
  } catch {
    notify("problem", NO_SERVICE);
    return;
  }
  const locked = reply.status === 401;
  byId("unlock").hidden = !locked;
  byId("drop").hidden = !reply.ok;
  if (locked) {
    notify("problem", token === null ? null : "That is not this service's token.");
    return;
  }
  notify("problem", body.error);
  if (!reply.ok) return;
  model = body;
  document.title = `${model.name} · cel-edge`;
  byId("name").textContent = model.name;
  byId("hash").textContent = model.model;
  byId("intended-use").textContent = model.intended_use;
  byId("classes-term").textContent = model.findings ? "Findings" : "Classes";
  byId("classes").textContent = model.classes.join(", ");
  byId("promise").textContent = plain(model.promise.join(" "));
  byId("about").hidden = false;
  notify("drift", plain(model.drift ?? ""));
}

async function classify(file) {
  if (file.size > model.max_body_bytes) {
    return { status: "error", error: `The file is over the limit of ${model.max_body_bytes / 2 ** 20} MiB.` };
  }
  try {
    const reply = await call(`predict?heatmap=${model.heatmaps}`, { method: "POST", body: file });
    return await reply.json();
  } catch {
    return { status: "error", error: "This is a folder or cannot be read, or the service has stopped." };
  }
}

function figure(source, caption) {
  const image = Object.assign(element("img"), { src: source, alt: caption });
  const made = element("figure");
  made.append(image, element("figcaption", caption));
  image.addEventListener("error", () => made.remove()); // a browser cannot show DICOM or TIFF by itself
  return made;
}

function findingItem(name, finding) {
  const item = element("li");
  item.append(element("strong", finding.status, `status ${finding.status}`));
  item.append(` ${name}`);
  if (finding.present !== null) {
    item.append(`: ${finding.present ? "present" : "absent"} (score ${percent(finding.probability)})`);
  }
  if (finding.heatmap) item.append(figure(finding.heatmap, `Red is where the model looked for ${name}.`));
  return item;
}

function showRow(card, file, row) {
  const status = card.querySelector(".status");
  status.textContent = row.status;
  status.classList.add(row.status);
  card.querySelector(".advice").textContent = row.error ?? ADVICE[row.status];
  if (row.frame != null) card.querySelector("h2").append(`, frame ${row.frame}`);
  if (row.label != null) card.querySelector(".answer").textContent = `${row.label}, ${percent(row.confidence)}`;
  if (row.findings) {
    const list = element("ul");
    list.append(...Object.entries(row.findings).map(([name, finding]) => findingItem(name, finding)));
    card.append(list);
  } else if (row.heatmap) {
    card.append(figure(row.heatmap, `Red is the evidence for ${row.label}.`));
  } else if (row.status !== "error") {
    card.append(figure(URL.createObjectURL(file), "The image as it was sent."));
  }
}

function add(files) {
  if (model === null) return;
  const cards = [];
  for (const file of files) {
    const card = byId("result").content.firstElementChild.cloneNode(true);
    card.querySelector("h2").textContent = file.name;
    cards.push(card);
    lastUpload = lastUpload.then(async () => showRow(card, file, await classify(file)));
  }
  byId("results").prepend(...cards);
  lastUpload = lastUpload.then(showModel); // the images may have shown a drift
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  showModel();
});
byId("files").addEventListener("change", (event) => {
  add([...event.target.files]);
  event.target.value = ""; // so that the same file can be chosen again
});
// The whole page takes a drop, because a browser leaves the page for a file that is dropped anywhere else.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  add([...event.dataTransfer.files]);
});
showModel();
