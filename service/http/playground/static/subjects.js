// Ops and models in one form: a name, a route, and fields that hold an example.
// A model that takes text also has `views`, each in that form: its tasks, and then its tensors.

import { getJson } from "./api.js";
import { counted, showShape } from "./dom.js";
import { objectOf, oneLine } from "./json.js";
import { textView } from "./tasks.js";

const MOST_EXAMPLE_NUMBERS = 20000;
const FREE_SIZE = 16;

/** Every model and op of the server, in the order of the menu. */
export async function loadSubjects() {
  const [{ models }, { ops }] = await Promise.all([getJson("v1/models"), getJson("v1/ops")]);
  const all = ops.map(opSubject);
  const ragged = all.filter((op) => op.levels);
  return [...models.map(modelSubject), ...ragged, ...all.filter((op) => !op.levels)];
}

function opSubject(op) {
  const example = op.example ?? { inputs: {}, attrs: {} };
  const levelsOf = (tensor) => tensor.lod?.length ?? 0;
  const levels = Math.max(0, ...Object.values(example.inputs).flat().map(levelsOf));
  return {
    id: `op/${op.name}`,
    name: op.name,
    group: levels ? "Ops on sequences" : "Other ops",
    levels,
    about: op.description,
    route: `v1/ops/${encodeURIComponent(op.name)}`,
    inputs: Object.entries(op.inputs).map(([name, slot]) => ({
      name,
      hint: describeSlot(slot),
      variadic: slot.variadic,
      needsLod: slot.form.endsWith("}"),
      rowPerSequence: /^\[N\b/.test(slot.form),
      dtype: slot.reads_as_floats ? "float32" : undefined,
      example: example.inputs[name] ? writeTensor(example.inputs[name]) : "",
    })),
    attrs: Object.entries(op.attrs).map(([name, schema]) => ({
      name,
      schema,
      hint: schema.description?.replaceAll("`", ""),
      required: op.required_attrs.includes(name),
      example: example.attrs[name],
    })),
  };
}

function describeSlot({ form, required, variadic }) {
  const [, axes, levels] = form.match(/(.*?)(?:\{(.*)\})?$/);
  const lod = levels && `${levels.replaceAll(",", " or ")} LoD level${levels === "1" ? "" : "s"}`;
  const notes = [variadic && "a list of tensors", axes !== "[...]" && axes, lod];
  return [...notes, !required && "optional"].filter(Boolean).join(" · ");
}

function modelSubject(model) {
  const path = `v1/models/${encodeURIComponent(model.name)}`;
  const names = (tensors) => Object.keys(tensors).map((name) => `\`${name}\``).join(", ");
  const { tasks } = model;
  const tensors = {
    id: `model/${model.name}`,
    name: model.name,
    group: "Models",
    title: "Tensors",
    about: model.ready
      ? `This model gives ${names(model.outputs)}. The numbers in its example are made up.`
      : `This model is not loaded: ${model.reason}`,
    route: `${path}/infer`,
    modelPath: path,
    isGuess: model.ready,
    mixesSequences: !model.batches,
    inputs: Object.entries(model.inputs).map(([name, declared], place) => ({
      name,
      hint: describeInput(declared),
      dtype: declared.dtype,
      needsLod: declared.lod_level > 0,
      rowPerSequence: model.batches && !declared.lod_level,
      // What a text model takes after its ids, such as token types, has few valid values.
      example: inventTensor(declared, tasks.length && place ? 1 : 7),
    })),
    attrs: [],
  };
  const views = tasks.map((task) => ({ ...tensors, ...textView(model, path, task) }));
  return views.length ? { ...views[0], views: [...views, tensors] } : tensors;
}

/** Gives a model the plainer example of the API reference, which the server has seen to run. */
export async function useTriedExample(model, signal) {
  const { paths } = await getJson("openapi.json", { signal });
  const { content } = paths[`/v1/models/${model.name}/infer`]?.post.requestBody ?? {};
  const tried = content?.["application/json"].example?.inputs;
  for (const input of tried ? model.inputs : []) input.example = writeTensor(tried[input.name]);
  model.isGuess = false;
}

function describeInput({ dtype, shape, lod_level: levels, optional }) {
  const notes = [dtype + showShape(shape), levels && counted(levels, "LoD level")];
  return [...notes, optional && "optional"].filter(Boolean).join(" · ");
}

/** A batch of two that fits a model's input: as many sequences, or as many dense rows. */
function inventTensor({ dtype, shape, lod_level: levels }, idCount) {
  const lod = [];
  let items = 2;
  for (let depth = 0; depth < levels; depth++) {
    // Three items, then two, and one for each sequence after those.
    lod.push([0, 3, ...Array.from({ length: items - 1 }, (_, place) => 5 + place)]);
    items += 3;
  }
  const sizes = shape.map((size, axis) => size ?? (axis ? FREE_SIZE : items));
  if (sizes.reduce((count, size) => count * (size || 1), 1) > MOST_EXAMPLE_NUMBERS) return "";
  let serial = 0;
  const number = () => {
    if (dtype === "bool") return ++serial % 3 > 0;
    return dtype.startsWith("int") ? ++serial % idCount : (++serial % 7) / 4 - 0.5;
  };
  const fill = ([size, ...rest]) =>
    size === undefined ? number() : Array.from({ length: size }, () => fill(rest));
  return writeTensor({ data: fill(sizes), ...(levels && { lod }), shape: sizes, dtype });
}

function writeTensor(tensor) {
  if (Array.isArray(tensor)) {
    return `[${tensor.map((each) => writeTensor(each).replaceAll("\n", "\n ")).join(",\n ")}]`;
  }
  // A shape would be one more thing to keep true, and only an empty tensor needs it.
  const names = ["data", "lod", ...(tensor.shape.includes(0) ? ["shape"] : []), "dtype"];
  const pairs = names.filter((name) => name in tensor).map((name) => [name, oneLine(tensor[name])]);
  const line = objectOf(pairs);
  return line.length < 44 ? line : line.replace(/, (?="\w+":)/g, ",\n ");
}
