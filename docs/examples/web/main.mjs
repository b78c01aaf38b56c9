// The script of index.html, which says how to make the files that this loads.
import { load } from "./classifier.mjs";

const [main, chooser, canvas, list, status] = ["main", "input", "canvas", "ol", "#status"].map(
  (selector) => document.querySelector(selector),
);
const side = canvas.width;

async function download(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name}: ${response.status} ${response.statusText}`);
  return response;
}

/** prepare.py writes its sample as a PPM, which browsers do not decode. */
async function readSample() {
  const bytes = new Uint8Array(await (await download("picture.ppm")).arrayBuffer());
  const [, width, height] = new TextDecoder().decode(bytes.subarray(0, 20)).split(/\s/, 3);
  const colours = bytes.subarray(-3 * width * height);
  const picture = new ImageData(width, height);
  picture.data.fill(255);
  colours.forEach((value, at) => (picture.data[at + Math.floor(at / 3)] = value));
  return picture;
}

/** The middle of the picture as planes of red, green and blue, scaled as for ImageNet. */
function toPlanes(picture) {
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  const crop = 0.875 * Math.min(picture.width, picture.height);
  const [left, top] = [(picture.width - crop) / 2, (picture.height - crop) / 2];
  pen.clearRect(0, 0, side, side);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, left, top, crop, crop, 0, 0, side, side);
  const { data } = pen.getImageData(0, 0, side, side);
  const means = [0.485, 0.456, 0.406];
  const deviations = [0.229, 0.224, 0.225];
  return new Float32Array(3 * side * side).map((_, at) => {
    const colour = Math.floor(at / (side * side));
    return (data[4 * (at % (side * side)) + colour] / 255 - means[colour]) / deviations[colour];
  });
}

function showBest(logits, labels) {
  const largest = Math.max(...logits);
  const weights = Array.from(logits, (logit) => Math.exp(logit - largest));
  const total = weights.reduce((sum, weight) => sum + weight);
  const best = [...weights.keys()].sort((a, b) => weights[b] - weights[a]).slice(0, 5);
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  list.replaceChildren();
  for (const index of best) {
    const value = weights[index] / total;
    list
      .appendChild(make("li"))
      .append(
        make("span", { textContent: labels[index] }),
        make("b", { textContent: `${(100 * value).toFixed(1)}%` }),
        make("meter", { value }),
      );
  }
}

async function whileBusy(work) {
  main.ariaBusy = "true";
  status.textContent = await work().catch((error) => error.message);
  main.ariaBusy = "false";
}

await whileBusy(async () => {
  const onProgress = (loaded, total) =>
    (status.textContent = `Loading the model: ${Math.round((100 * loaded) / total)}%`);
  const model = await load({ onProgress });
  const labels = (await (await download("labels.txt")).text()).split("\n");

  async function classify(source) {
    const image = toPlanes(await createImageBitmap(source));
    const start = performance.now();
    const { logits } = await model.run({ image });
    const milliseconds = performance.now() - start;
    showBest(logits.data, labels);
    return `The model took ${milliseconds.toFixed(0)} ms, with the code "${model.variant}".`;
  }

  chooser.disabled = false;
  chooser.onchange = () => chooser.files[0] && whileBusy(() => classify(chooser.files[0]));
  return classify(await readSample());
});
