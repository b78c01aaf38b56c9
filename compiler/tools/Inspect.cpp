// `tenon inspect`: a module's metadata, as text or as JSON.
#include "compiler/dialect/ShapeRules.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Terminal.h"

#include "schemas/module_generated.h"
#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

namespace json = llvm::json;
template <typename T>
using List = std::vector<std::unique_ptr<T>>;

llvm::Expected<std::vector<uint8_t>> getMetadata(const Options &options) {
  if (!options.isCompiled) {
    llvm::Expected<Session> session = Session::open(options);
    if (!session)
      return session.takeError();
    return compileToMetadata(session->getModule(), options.pipeline);
  }
  llvm::Expected<Library> library = Library::load(options.model, options.name);
  if (!library)
    return library.takeError();
  size_t size = 0;
  const uint8_t *bytes = tenon_module_metadata(library->getModule(), &size);
  return std::vector(bytes, bytes + size);
}

size_t countKernels(const List<metadata::StepT> &steps) {
  llvm::StringSet<> kernels;
  for (const auto &step : steps)
    kernels.insert(step->kernel);
  return kernels.size();
}

//===--- Text ---===//

using Row = SmallVector<std::string>;

void printTable(ArrayRef<Row> rows, unsigned indent) {
  SmallVector<size_t> widths;
  for (const Row &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (auto [width, cell] : llvm::zip(widths, row))
      width = std::max(width, cell.size());
  }
  for (const Row &row : rows) {
    std::string line(indent, ' ');
    for (auto [width, cell] : llvm::zip(widths, row))
      line += printable(cell) + std::string(width - cell.size() + 2, ' ');
    llvm::outs() << StringRef(line).rtrim() << '\n';
  }
}

std::string formatBytes(int64_t bytes) {
  for (auto [shift, unit] : {std::pair(30, "GiB"), {20, "MiB"}, {10, "KiB"}})
    if (bytes >> shift)
      return llvm::formatv("{0:f1} {1}", std::ldexp(double(bytes), -shift), unit);
  return llvm::formatv("{0} B", bytes);
}

/// The first few of `names`, and how many more there are.
std::string abbreviate(ArrayRef<std::string> names, size_t limit) {
  std::string text = llvm::join(names.take_front(limit), ", ");
  return names.size() <= limit ? text : text + ", +" + std::to_string(names.size() - limit);
}

std::string describeArena(const metadata::ArenaT &arena) {
  std::string text = llvm::formatv("{0} (lower bound {1})", formatBytes(arena.size),
                                   formatBytes(arena.lower_bound));
  if (arena.assumed_extent)
    text += llvm::formatv(" when every dimension is {0}", arena.assumed_extent);
  return text;
}

void printTensors(StringRef heading, const List<metadata::TensorT> &tensors) {
  SmallVector<Row> rows;
  for (const auto &tensor : tensors)
    rows.push_back(
        {tensor->name, tensor->element_type + "[" + llvm::join(tensor->shape, ", ") + "]"});
  llvm::outs() << '\n' << heading << '\n';
  printTable(rows, 2);
}

/// A module describes the model with the same fields that its other functions have.
void printFunction(const auto &function) {
  printTensors("Inputs", function.inputs);
  printTensors("Outputs", function.outputs);
  llvm::outs() << llvm::formatv("\nSteps: {0}, distinct kernels: {1}\n", function.steps.size(),
                                countKernels(function.steps));
  SmallVector<Row> rows = {{"#", "kernel", "result", "ops", "nodes"}};
  for (auto [position, step] : llvm::enumerate(function.steps))
    rows.push_back({std::to_string(position), step->kernel, step->shape, abbreviate(step->ops, 6),
                    abbreviate(step->nodes, 3)});
  printTable(rows, 2);
}

void printText(const metadata::ModuleT &module) {
  SmallVector<Row> rows = {
      {"Model", module.name},
      {"Target", module.triple + ": " + llvm::join(module.variants, ", ")},
      {"Dimensions", module.dims.empty() ? "all fixed" : llvm::join(module.dims, ", ")},
      {"Weights", formatBytes(module.weight_bytes)},
      {"Arena", describeArena(*module.arena)}};
  printTable(rows, 0);
  printFunction(module);
  for (const auto &function : module.gradient_functions) {
    llvm::outs() << '\n';
    printTable({{"Function", function->name}, {"Arena", describeArena(*function->arena)}}, 0);
    printFunction(*function);
  }
}

//===--- JSON ---===//

template <typename T, typename Convert>
json::Array toArray(const List<T> &items, Convert convert) {
  return json::Array(llvm::map_range(items, [&](const auto &item) { return convert(*item); }));
}

json::Value describeTensor(const metadata::TensorT &tensor) {
  json::Array shape;
  for (const std::string &extent : tensor.shape) {
    int64_t number = 0;
    shape.push_back(llvm::to_integer(extent, number, 10) ? json::Value(number) : extent);
  }
  return json::Object{
      {"name", tensor.name}, {"type", tensor.element_type}, {"shape", std::move(shape)}};
}

json::Value describeStep(const metadata::StepT &step) {
  return json::Object{
      {"kernel", step.kernel}, {"shape", step.shape}, {"ops", step.ops}, {"nodes", step.nodes}};
}

json::Value describeBuffer(const metadata::BufferT &buffer) {
  return json::Object{
      {"node", buffer.node}, {"shape", buffer.shape},           {"offset", buffer.offset},
      {"size", buffer.size}, {"first_step", buffer.first_step}, {"last_step", buffer.last_step}};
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
    stream.attribute("buffers", toArray(function.arena->buffers, describeBuffer));
  });
}

void printJson(const metadata::ModuleT &module) {
  json::OStream stream(llvm::outs(), 2);
  stream.object([&] {
    stream.attribute("name", module.name);
    stream.attribute("compiler_version", module.compiler_version);
    stream.attribute("triple", module.triple);
    stream.attribute("variants", module.variants);
    stream.attribute("dims", module.dims);
    stream.attribute("weight_bytes", module.weight_bytes);
    addFunction(stream, module);
    for (const auto &function : module.gradient_functions)
      stream.attributeObject(function->name, [&] { addFunction(stream, *function); });
  });
  llvm::outs() << '\n';
}

} // namespace

llvm::Error inspectCommand(const Options &options) {
  llvm::Expected<std::vector<uint8_t>> bytes = getMetadata(options);
  clearProgress();
  if (!bytes)
    return bytes.takeError();
  flatbuffers::Verifier verifier(bytes->data(), bytes->size());
  std::unique_ptr<metadata::ModuleT> module =
      metadata::VerifyModuleBuffer(verifier) ? metadata::UnPackModule(bytes->data()) : nullptr;
  if (!module || !module->arena ||
      !llvm::all_of(module->gradient_functions, [](auto &function) { return !!function->arena; }))
    return makeError("{0}: the module's metadata is damaged; compile it again", options.model);
  (options.json ? printJson : printText)(*module);
  return llvm::Error::success();
}

} // namespace tenon
