// The stages from an imported graph to an object file.
#include "compiler/driver/Pipeline.h"

namespace tenon {

Interface getInterface(FuncOp function, StringRef name) {
  Interface interface{.name = name.str()};
  auto getPort = [](mlir::StringAttr portName, mlir::Type type) {
    auto tensor = cast<TensorType>(type);
    return Port{portName.str(), tensor.getElementType(), Shape(tensor.getShape())};
  };
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
    interface.inputs.push_back(
        getPort(function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute), type));
  for (auto [position, type] : llvm::enumerate(function.getResultTypes()))
    interface.outputs.push_back(
        getPort(function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute), type));
  for (const Port &port : interface.inputs)
    for (const Expr &extent : port.shape)
      if (const Atom *atom = extent.getAtom();
          atom && !llvm::is_contained(interface.dims, atom->name))
        interface.dims.push_back(atom->name);
  return interface;
}

std::unique_ptr<mlir::MLIRContext> createContext() {
  auto context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  context->loadDialect<TenonDialect>();
  return context;
}

llvm::Expected<Interface> compileToObject(ModuleOp, const PipelineOptions &, StringRef) {
  return llvm::createStringError("this build has no code generator");
}

llvm::Expected<std::vector<uint8_t>> compileToMetadata(ModuleOp, const PipelineOptions &) {
  return llvm::createStringError("this build has no code generator");
}

ArrayRef<StringRef> getStageNames() {
  static constexpr StringRef names[] = {"import"};
  return names;
}

llvm::Error printStage(ModuleOp module, const PipelineOptions &, StringRef,
                       llvm::raw_ostream &stream) {
  module->print(stream, mlir::OpPrintingFlags().elideLargeResourceString(256));
  stream << '\n';
  return llvm::Error::success();
}

} // namespace tenon
