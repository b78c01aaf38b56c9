// Opens a model, binding the inputs that must be constants, and executes it in either way.
#include "compiler/tools/Session.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/tools/Terminal.h"

#include "llvm/Support/BuryPointer.h"

namespace tenon {
namespace {

std::vector<std::string> getNames(ArrayRef<Port> ports) {
  std::vector<std::string> names;
  for (const Port &port : ports)
    names.push_back(port.name);
  return names;
}

template <typename T>
llvm::Expected<T> inModel(StringRef path, llvm::Expected<T> result) {
  if (!result)
    return makeError("{0}: {1}", path, llvm::toString(result.takeError()));
  return result;
}

} // namespace

llvm::Expected<Session> Session::open(const Options &options, InputReader read) {
  Session session(options);
  if (options.isCompiled) {
    if (llvm::Error error = Library::load(options.model, options.name).moveInto(session.library))
      return error;
    session.ports = session.library->getInputs();
    session.outputNames = session.library->getOutputNames();
  } else if (llvm::Error error = session.import(read)) {
    return error;
  }
  if (read && !session.specialized)
    if (llvm::Error error = session.replaceInputs(read))
      return error;
  return session;
}

llvm::Error Session::import(InputReader read) {
  ImportOptions specialization = options->import;
  for (const auto &[name, path] : options->constantFiles) {
    llvm::Expected<TensorFile> file = readTensorFile(path);
    if (!file)
      return file.takeError();
    specialization.constants[name] = file->tensor;
  }

  auto bindConstants = [&](std::unique_ptr<ConstantsNeededError> needed) -> llvm::Error {
    if (read && !specialized)
      if (llvm::Error error = read(needed->getAllInputs()).moveInto(given))
        return error;
    for (const std::string &name : needed->getInputs()) {
      auto file = given.extract(name);
      if (!file)
        return {std::move(needed)};
      printNote("input \"" + name + "\" must be known at compile time, so it is bound to " +
                file.mapped().path);
      specialization.constants[name] = file.mapped().tensor;
    }
    specialized = true;
    return llvm::Error::success();
  };

  // Each round binds at least one more input, which may let the importer see the need for others.
  while (!module) {
    std::unique_ptr<mlir::MLIRContext> context = createContext();
    if (ImportResult imported = importModel(options->model, *context, specialization)) {
      module = imported->release();
      llvm::BuryPointer(std::move(context));
    } else if (llvm::Error error = llvm::handleErrors(imported.takeError(), bindConstants)) {
      return error;
    }
  }
  Interface interface = getInterface(module.lookupSymbol<FuncOp>("main"), options->pipeline.name);
  ports = interface.inputs;
  outputNames = getNames(interface.outputs);
  return llvm::Error::success();
}

llvm::Error Session::replaceInputs(InputReader read) {
  return read(getNames(ports)).moveInto(given);
}

llvm::Expected<Tensors> Session::evaluate(ArrayRef<HostTensor> inputs) {
  showProgress("running the reference evaluator", 0, 0);
  llvm::Expected<Tensors> outputs = tenon::evaluate(module.lookupSymbol<FuncOp>("main"), inputs);
  clearProgress();
  return inModel(options->model, std::move(outputs));
}

llvm::Expected<Runner &> Session::getRunner() {
  if (!library) {
    llvm::Expected<Library> compiled =
        Library::compile(std::exchange(module, nullptr), options->pipeline);
    clearProgress();
    if (llvm::Error error = std::move(compiled).moveInto(library))
      return error;
  }
  if (!runner)
    if (llvm::Error error = Runner::create(*library, options->run).moveInto(runner))
      return error;
  return *runner;
}

llvm::Expected<Tensors> Session::run(ArrayRef<HostTensor> inputs) {
  if (options->reference)
    return evaluate(inputs);
  llvm::Expected<Runner &> compiled = getRunner();
  if (!compiled)
    return compiled.takeError();
  return inModel(options->model, compiled->run(inputs));
}

} // namespace tenon
