// Verifies metadata that may come from any library, and spells it out as JSON.
#include "compiler/tools/Description.h"

#include "compiler/dialect/ShapeRules.h"

namespace tenon {
namespace {

namespace json = llvm::json;
template <typename T>
using List = std::vector<std::unique_ptr<T>>;

template <typename T, typename Convert>
json::Array toArray(const List<T> &items, Convert convert) {
  return json::Array(llvm::map_range(items, [&](const auto &item) { return convert(*item); }));
}

json::Array describeShape(ArrayRef<std::string> extents) {
  json::Array shape;
  for (const std::string &extent : extents) {
    int64_t number = 0;
    shape.push_back(llvm::to_integer(extent, number, 10) ? json::Value(number) : extent);
  }
  return shape;
}

json::Value describeTensor(const metadata::TensorT &tensor) {
  json::Object object{
      {"name", tensor.name}, {"type", tensor.element_type}, {"shape", describeShape(tensor.shape)}};
  if (tensor.in_context)
    object["in_context"] = true;
  if (!tensor.largest_shape.empty())
    object["largest_shape"] = describeShape(tensor.largest_shape);
  if (!tensor.labels.empty())
    object["labels"] = tensor.labels;
  return object;
}

json::Value describeState(const metadata::StateT &state) {
  json::Object object = *describeTensor(*state.tensor).getAsObject();
  object["next_name"] = state.next_name;
  object["in_place"] = state.in_place;
  return object;
}

json::Value describePosition(int32_t position) {
  return position < 0 ? json::Value(nullptr) : position;
}

json::Value describeStep(const metadata::StepT &step) {
  return json::Object{{"name", step.name},
                      {"kernel", step.kernel},
                      {"shape", step.shape},
                      {"ops", step.ops},
                      {"nodes", step.nodes},
                      {"flops", step.flops},
                      {"bytes", step.bytes},
                      {"weight_bytes", step.weight_bytes},
                      {"reads", step.reads},
                      {"writes", step.writes},
                      {"scope", step.scope},
                      {"launches", step.launches},
                      {"factors", step.factors},
                      {"in_integers", step.in_integers},
                      {"scratch", describePosition(step.scratch)},
                      {"arena_bytes", step.arena_bytes}};
}

json::Value describeBuffer(const metadata::BufferT &buffer) {
  return json::Object{{"node", buffer.node},
                      {"shape", buffer.shape},
                      {"offset", buffer.offset},
                      {"size", buffer.size},
                      {"first_step", buffer.first_step},
                      {"last_step", buffer.last_step},
                      {"overwrites", describePosition(buffer.overwrites)}};
}

json::Value describeShare(const metadata::NodeT &node) {
  return json::Object{{"name", node.name},
                      {"weight_bytes", node.weight_bytes},
                      {"code_bytes", node.code_bytes},
                      {"arena_bytes", node.arena_bytes}};
}

void addFunction(json::OStream &stream, const auto &function) {
  stream.attribute("inputs", toArray(function.inputs, describeTensor));
  stream.attribute("outputs", toArray(function.outputs, describeTensor));
  stream.attribute("kernel_count", countKernels(function.steps));
  stream.attribute("steps", toArray(function.steps, describeStep));
  stream.attributeObject("arena", [&] {
    stream.attribute("size", function.arena->size);
    stream.attribute("lower_bound", function.arena->lower_bound);
    stream.attribute("assumed_extent", function.arena->assumed_extent);
    stream.attribute("typical_dims", json::Array(function.arena->typical_dims));
    stream.attribute("buffers", toArray(function.arena->buffers, describeBuffer));
  });
}

} // namespace

llvm::Expected<Description> readDescription(ArrayRef<uint8_t> bytes, StringRef path) {
  flatbuffers::Verifier verifier(bytes.data(), bytes.size());
  Description module =
      metadata::VerifyModuleBuffer(verifier) ? metadata::UnPackModule(bytes.data()) : nullptr;
  if (!module || !module->arena ||
      !llvm::all_of(module->states, [](auto &state) { return !!state->tensor; }) ||
      !llvm::all_of(module->gradient_functions, [](auto &function) { return !!function->arena; }))
    return makeError("{0}: the module's metadata is damaged; compile it again", path);
  return module;
}

llvm::Expected<Description> readDescription(const tenon_module *module, StringRef path) {
  size_t size = 0;
  const uint8_t *bytes = tenon_module_metadata(module, &size);
  return readDescription({bytes, size}, path);
}

size_t countKernels(ArrayRef<std::unique_ptr<metadata::StepT>> steps) {
  llvm::StringSet<> kernels;
  for (const auto &step : steps)
    kernels.insert(step->kernel);
  return kernels.size();
}

std::vector<NamedStep> listSteps(const metadata::ModuleT &module) {
  std::vector<NamedStep> steps;
  auto add = [&](StringRef function, const List<metadata::StepT> &ofFunction) {
    for (auto [position, step] : llvm::enumerate(ofFunction))
      steps.push_back({function, position, step.get()});
  };
  add("main", module.steps);
  for (const auto &function : module.gradient_functions)
    add(function->name, function->steps);
  return steps;
}

void writeDescription(json::OStream &stream, const metadata::ModuleT &module) {
  stream.attribute("name", module.name);
  stream.attribute("compiler_version", module.compiler_version);
  stream.attribute("triple", module.triple);
  stream.attribute("variants", module.variants);
  stream.attribute("dims", module.dims);
  stream.attribute("weight_bytes", module.weight_bytes);
  addFunction(stream, module);
  stream.attribute("states", toArray(module.states, describeState));
  if (!module.gradient_functions.empty())
    stream.attribute("saved_bytes", module.saved_bytes);
  stream.attributeArray("scaling", [&] {
    for (const auto &scaling : module.scaling)
      stream.object([&] {
        stream.attribute("threads", scaling->threads);
        writeRounded(stream, "serial_share", scaling->serial_share);
        stream.attribute("barriers", scaling->barriers);
        writeRounded(stream, "speedup", scaling->speedup);
      });
  });
  if (module.firmware)
    stream.attributeObject("firmware", [&] {
      stream.attribute("flash_bytes", module.firmware->flash_bytes);
      stream.attribute("context_bytes", module.firmware->context_bytes);
      stream.attribute("stack_bytes", module.firmware->stack_bytes);
      stream.attribute("nodes", toArray(module.firmware->nodes, describeShare));
    });
  for (const auto &function : module.gradient_functions)
    stream.attributeObject(function->name, [&] { addFunction(stream, *function); });
}

void writeRounded(json::OStream &stream, StringRef key, double value) {
  stream.attributeBegin(key);
  stream.rawValue(llvm::formatv("{0:f4}", value).str());
  stream.attributeEnd();
}

} // namespace tenon
