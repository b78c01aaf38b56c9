// `tenon inspect`: a module's metadata, as text, as JSON or as a page.
#include "compiler/tools/Commands.h"
#include "compiler/tools/Description.h"
#include "compiler/tools/Page.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Table.h"
#include "compiler/tools/Terminal.h"

namespace tenon {
namespace {

llvm::Expected<Description> describeModel(const Session &session, const Options &options) {
  if (const Library *library = session.getLibrary())
    return readDescription(library->getModule(), options.model);
  llvm::Expected<std::vector<uint8_t>> bytes =
      compileToMetadata(session.getModule(), options.pipeline);
  if (!bytes)
    return bytes.takeError();
  return readDescription(*bytes, options.model);
}

std::string describeArena(const metadata::ArenaT &arena, ArrayRef<std::string> dims) {
  std::string text = llvm::formatv("{0} (lower bound {1})", formatBytes(arena.size),
                                   formatBytes(arena.lower_bound));
  for (StringRef before = " at "; auto [dim, value] : llvm::zip(dims, arena.typical_dims))
    text += llvm::formatv("{0}{1} = {2}", std::exchange(before, ", "), dim, value);
  return text;
}

std::string describeTensor(const metadata::TensorT &tensor) {
  std::string text = tensor.element_type + "[" + llvm::join(tensor.shape, ", ") + "]";
  if (tensor.in_context)
    return text + ", in the context";
  return tensor.largest_shape.empty()
             ? text
             : text + ", at most [" + llvm::join(tensor.largest_shape, ", ") + "]";
}

void printStates(ArrayRef<std::unique_ptr<metadata::StateT>> states) {
  if (states.empty())
    return;
  SmallVector<Row> rows;
  for (const auto &state : states)
    rows.push_back({state->tensor->name, describeTensor(*state->tensor), "from " + state->next_name,
                    state->in_place ? "in place" : "two buffers"});
  llvm::outs() << "\nStates\n";
  printTable(rows, 2);
}

void printTensors(StringRef heading, ArrayRef<std::unique_ptr<metadata::TensorT>> tensors) {
  SmallVector<Row> rows;
  for (const auto &tensor : tensors) {
    rows.push_back({tensor->name, describeTensor(*tensor)});
    if (constexpr size_t shownLabels = 12; !tensor->labels.empty())
      rows.back().push_back("labels: " + abbreviate(tensor->labels, shownLabels));
  }
  llvm::outs() << '\n' << heading << '\n';
  printTable(rows, 2);
}

/// For a quantized model: which of its matmuls and convolutions run in integers.
void printProducts(ArrayRef<std::unique_ptr<metadata::StepT>> steps) {
  llvm::SetVector<StringRef> integers, floats;
  for (const auto &step : steps)
    if (!step->factors.empty())
      (step->in_integers ? integers : floats)
          .insert(step->name.empty() ? step->kernel : step->name);
  llvm::outs() << "\nMatmuls and convolutions\n";
  for (auto [kind, names] : {std::pair("integers", &integers), std::pair("floats", &floats)})
    llvm::outs() << llvm::formatv("  in {0}: {1}\n", kind,
                                  names->empty() ? "none" : llvm::join(*names, ", "));
}

void printSteps(ArrayRef<std::unique_ptr<metadata::StepT>> steps) {
  bool isQuantized = llvm::any_of(steps, [](const auto &step) {
    return StringRef(step->factors).contains('8') || StringRef(step->shape).contains("8[");
  });
  SmallVector<Row> rows = {{"#", "kernel", "result", "in", "ops", "nodes"}};
  for (auto [position, step] : llvm::enumerate(steps)) {
    std::string arithmetic = !step->factors.empty() ? step->factors
                             : step->in_integers    ? "integers"
                                                    : "floats";
    rows.push_back({std::to_string(position), step->kernel, step->shape, arithmetic,
                    abbreviate(step->ops, 6), abbreviate(step->nodes, 3)});
  }
  if (constexpr size_t arithmeticColumn = 3; !isQuantized)
    for (Row &row : rows)
      row.erase(row.begin() + arithmeticColumn);
  llvm::outs() << llvm::formatv("\nSteps: {0}, distinct kernels: {1}\n", steps.size(),
                                countKernels(steps));
  printTable(rows, 2);
  if (isQuantized && llvm::any_of(steps, [](auto &step) { return !step->factors.empty(); }))
    printProducts(steps);
}

/// What --memory-budget bounds.
std::string describeTrainingStep(const metadata::ModuleT &module) {
  int64_t workspace = 0;
  for (const auto &function : module.gradient_functions)
    if (function->name == "forward" || function->name == "backward")
      workspace = std::max(workspace, function->arena->size);
  return llvm::formatv("{0} ({1} saved, {2} of workspace)",
                       formatBytes(module.saved_bytes + workspace), formatBytes(module.saved_bytes),
                       formatBytes(workspace));
}

std::string describeRam(const metadata::ModuleT &module) {
  int64_t arena = module.arena->size;
  for (const auto &function : module.gradient_functions)
    arena = std::max(arena, function->arena->size);
  int64_t context = module.firmware->context_bytes, stack = module.firmware->stack_bytes;
  return llvm::formatv("{0} with the context{1}", formatBytes(arena + context),
                       stack ? ", and " + formatBytes(stack) + " of stack" : "");
}

/// In whole bytes, so that the columns add up.
void printNodes(const metadata::FirmwareT &firmware) {
  using std::to_string;
  SmallVector<Row> rows = {{"flash", "weights", "code", "arena", "node"}};
  int64_t rest = firmware.flash_bytes;
  for (const auto &node : firmware.nodes) {
    int64_t flash = node->weight_bytes + node->code_bytes;
    rest -= flash;
    rows.push_back({to_string(flash), to_string(node->weight_bytes), to_string(node->code_bytes),
                    to_string(node->arena_bytes), node->name});
  }
  rows.push_back({to_string(rest), "", "", "", "(launches, descriptor and other data)"});
  llvm::outs() << "\nBytes by node\n";
  printTable(rows, 2, /*numberColumns=*/4);
}

void printText(const metadata::ModuleT &module) {
  SmallVector<Row> rows = {
      {"Model", module.name},
      {"Target", module.triple + ": " + llvm::join(module.variants, ", ")},
      {"Dimensions", module.dims.empty() ? "all fixed" : llvm::join(module.dims, ", ")},
      {"Weights", formatBytes(module.weight_bytes)},
      {"Arena", describeArena(*module.arena, module.dims)}};
  if (module.firmware)
    rows.append({{"Flash", formatBytes(module.firmware->flash_bytes) + " without the runtime"},
                 {"RAM", describeRam(module)}});
  if (!module.gradient_functions.empty())
    rows.push_back({"Training", describeTrainingStep(module)});
  for (const auto &scaling : module.scaling)
    rows.push_back({llvm::formatv("{0} threads", scaling->threads),
                    llvm::formatv("serial share {0:P1}, barriers {1}, at best {2:F1}x",
                                  scaling->serial_share, scaling->barriers, scaling->speedup)});
  printTable(rows, 0);
  printTensors("Inputs", module.inputs);
  printTensors("Outputs", module.outputs);
  printStates(module.states);
  printSteps(module.steps);
  for (const auto &function : module.gradient_functions) {
    llvm::outs() << '\n';
    printTable(
        {{"Function", function->name}, {"Arena", describeArena(*function->arena, module.dims)}}, 0);
    printTensors("Inputs", function->inputs);
    printTensors("Outputs", function->outputs);
    printSteps(function->steps);
  }
  if (module.firmware)
    printNodes(*module.firmware);
}

void printJson(const metadata::ModuleT &module) {
  llvm::json::OStream stream(llvm::outs(), 2);
  stream.object([&] { writeDescription(stream, module); });
  llvm::outs() << '\n';
}

} // namespace

llvm::Error inspectCommand(const Options &options, OutputFiles &files) {
  llvm::Expected<Session> session = Session::open(options);
  if (!session)
    return session.takeError();
  files.protect(session->getSources());
  llvm::Expected<Description> module = describeModel(*session, options);
  clearProgress();
  if (!module)
    return module.takeError();
  if (!options.page.empty())
    if (llvm::Error error = addPage(files, options.page, **module))
      return error;
  if (options.json)
    printJson(**module);
  else if (options.page.empty())
    printText(**module);
  return llvm::Error::success();
}

} // namespace tenon
