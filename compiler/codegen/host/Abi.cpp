// The structures of tenon/abi.h as LLVM constants, and the symbols that Interface.h lists.
#include "compiler/codegen/host/Abi.h"

#include "compiler/codegen/host/Calls.h"
#include "compiler/codegen/host/Dispatches.h"
#include "compiler/codegen/model/Dims.h"
#include "compiler/codegen/model/Metadata.h"

#include "tenon/abi.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Mangler.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {
namespace {

using llvm::Constant;

class AbiEmitter {
public:
  AbiEmitter(llvm::Module &module, const Model &model)
      : module(module), model(model), interface(model.interface), types(module.getContext()) {}

  void emit(StringRef weightsPath) {
    Globals globals{emitWeights(weightsPath), declareKernels(module, model)};
    SmallVector<Constant *> functions;
    for (const Entry &entry : model.entries) {
      llvm::Function *measure = emitMeasure(module, model, entry);
      if (functions.empty() && !interface.dims.empty())
        emitWorkspaceSize(measure);
      functions.push_back(
          emitFunction(entry, functions.empty() ? model.getInPlaceRules() : std::vector<uint8_t>(),
                       measure, emitRun(module, model, entry, globals)));
    }
    Constant *descriptor = emitDescriptor(functions, globals.weights);
    constexpr StringRef names[] = {"run", "forward", "backward", "evaluate"};
    for (auto [number, entry] : llvm::enumerate(model.entries))
      emitTypedCall(names[number], descriptor, int64_t(number), entry.signature);
  }

private:
  //===--- Data ---===//

  /// The assembler copies the file into the section, so that LLVM never holds it as a constant.
  Constant *emitWeights(StringRef path) {
    if (model.weights.getSize() == 0 || model.weightsHeader)
      return llvm::ConstantPointerNull::get(types.getPtrTy());
    auto *weights = new llvm::GlobalVariable(module, types.getInt8Ty(), /*isConstant=*/true,
                                             llvm::GlobalValue::ExternalLinkage, nullptr,
                                             interface.name + ".weights");
    weights->setDSOLocal(true);
    std::string symbol, escapedPath;
    llvm::raw_string_ostream symbolStream(symbol), pathStream(escapedPath);
    llvm::Mangler().getNameWithPrefix(symbolStream, weights, /*CannotUsePrivateLabel=*/false);
    pathStream.write_escaped(path);
    const llvm::Triple &triple = module.getTargetTriple();
    StringRef section = triple.isOSBinFormatMachO()  ? "__TEXT,__const"
                        : triple.isOSBinFormatCOFF() ? ".rdata,\"dr\""
                        : triple.isOSBinFormatWasm() ? ".rodata.weights,\"\",@"
                                                     : ".rodata.weights,\"a\"";
    module.appendModuleInlineAsm(llvm::formatv(".section {0}\n.p2align {1}\n{2}:\n.incbin \"{3}\"",
                                               section, llvm::Log2_64(model.weights.getAlignment()),
                                               symbol, escapedPath)
                                     .str());
    if (triple.isOSBinFormatELF() || triple.isOSBinFormatWasm())
      module.appendModuleInlineAsm(
          llvm::formatv(".size {0}, {1}", symbol, model.weights.getSize()).str());
    module.appendModuleInlineAsm(".text");
    return weights;
  }

  Constant *integer(int64_t value) { return types.getInt32(value); }
  Constant *string(StringRef text) { return createString(module, text); }
  Constant *structure(ArrayRef<Constant *> fields) { return llvm::ConstantStruct::getAnon(fields); }

  template <typename T>
  Constant *numbers(ArrayRef<T> values) {
    return createConstantData(module, llvm::ConstantDataArray::get(module.getContext(), values));
  }

  Constant *array(ArrayRef<Constant *> elements) {
    llvm::Type *type = elements.empty() ? types.getPtrTy() : elements[0]->getType();
    return createConstantData(
        module, llvm::ConstantArray::get(llvm::ArrayType::get(type, elements.size()), elements));
  }

  Constant *emitTensorInfo(const Port &port) {
    SmallVector<int64_t> extents;
    for (const Expr &extent : port.getRealShape())
      extents.push_back(extent.getConstant().value_or(-1));
    for (int64_t axis : port.unboundedAxes)
      extents[axis] = TENON_UNBOUNDED;
    return structure({string(port.name), integer(int64_t(port.type)),
                      integer(int64_t(extents.size())), numbers<int64_t>(extents),
                      string(getName(port.type).str() + toString(port.getRealShape()))});
  }

  Constant *emitStates(ArrayRef<State> own) {
    SmallVector<Constant *> states;
    for (const State &state : own) {
      auto dims = llvm::map_to_vector(
          state.port.shape, [&](const Expr &extent) { return model.getInputDim(extent); });
      states.push_back(
          structure({emitTensorInfo(state.port), string(state.next.name), numbers<int32_t>(dims),
                     numbers<int64_t>(state.limits), integer(state.isInPlace)}));
    }
    return array(states);
  }

  Constant *emitFunction(const Entry &entry, ArrayRef<uint8_t> inPlaceRules,
                         llvm::Function *measure, llvm::Function *run) {
    const Signature &signature = entry.signature;
    std::vector<std::string> dims = listDims(interface, signature);
    ArrayRef<State> states = entry.getStates(interface);
    auto stateDims = states.empty() ? ArrayRef<std::string>() : ArrayRef(interface.stateDims);
    SmallVector<Constant *> tensors, dimNames;
    for (const Port &port : llvm::concat<const Port>(signature.inputs, signature.outputs))
      tensors.push_back(emitTensorInfo(port));
    for (const std::string &name : interface.getCallerDims())
      dimNames.push_back(string(name));
    for (size_t origin : interface.origins)
      dimNames.push_back(dimNames[origin]);
    for (const std::string &name : llvm::drop_begin(dims, interface.dims.size()))
      dimNames.push_back(string(name));
    for (const std::string &name : stateDims)
      dimNames.push_back(string(name));
    SmallVector<int32_t> inputDims;
    for (const Port &port : signature.inputs)
      for (const Expr &extent : port.shape)
        inputDims.push_back(model.getInputDim(extent));
    return structure({integer(int64_t(signature.inputs.size())),
                      integer(int64_t(signature.outputs.size())), integer(int64_t(dims.size())),
                      array(tensors), array(dimNames), numbers<int32_t>(inputDims),
                      numbers(inPlaceRules), measure, run, integer(entry.hasSizes(interface)),
                      integer(int64_t(states.size())), integer(int64_t(stateDims.size())),
                      emitStates(states)});
  }

  Constant *emitGradient() {
    if (!interface.gradient)
      return llvm::ConstantPointerNull::get(types.getPtrTy());
    const Gradient &layout = interface.gradient->layout;
    SmallVector<int64_t> offsets;
    for (size_t parameter : llvm::seq(layout.parameters.size()))
      offsets.push_back(model.weights.getParameterOffset(parameter));
    auto preparedSizes =
        llvm::map_to_vector(model.entries, [](const Entry &entry) { return entry.prepared.size; });
    return array(structure(
        {integer(int64_t(offsets.size())), integer(layout.hasLoss), numbers<int64_t>(offsets),
         numbers<int32_t>(layout.targets), numbers<int32_t>(layout.sources),
         integer(layout.usesTorchScale), integer(int64_t(layout.states.size())),
         numbers<int64_t>(model.weights.gradientStateOffsets), numbers<int64_t>(preparedSizes)}));
  }

  Constant *emitWeightsHeader() {
    if (!model.weightsHeader)
      return llvm::ConstantPointerNull::get(types.getPtrTy());
    return numbers<uint64_t>(*model.weightsHeader);
  }

  Constant *emitDescriptor(ArrayRef<Constant *> functions, Constant *weights) {
    SmallVector<Constant *> variants;
    for (const Target &target : model.targets)
      variants.push_back(
          structure({string(target.name),
                     llvm::ConstantDataArray::get(module.getContext(), target.requiredFeatures)}));
    std::vector<uint8_t> bytes =
        model.hasDiagnostics ? buildMetadata(model) : buildLeastMetadata(model);
    Constant *metadata = numbers<uint8_t>(bytes);
    if (!bytes.empty())
      cast<llvm::GlobalVariable>(metadata)->setAlignment(llvm::Align(8));
    Constant *descriptor = structure(
        {integer(TENON_ABI_VERSION), integer(int64_t(functions.size())),
         integer(int64_t(variants.size())), integer(int64_t(bytes.size())), string(interface.name),
         array(functions), array(variants), metadata, emitGradient(), weights, emitWeightsHeader(),
         types.getInt64(model.weights.getSize()), emitDeviceProgram(module, model),
         numbers<int64_t>(model.weights.stateOffsets)});
    return new llvm::GlobalVariable(module, descriptor->getType(), /*isConstant=*/true,
                                    llvm::GlobalValue::ExternalLinkage, descriptor,
                                    interface.name + "_module");
  }

  //===--- Entry points ---===//

  /// An array on the stack of all the dimensions, from `count` of the function's arguments.
  llvm::Value *spillDims(HostBuilder &builder, size_t first, size_t count) {
    llvm::Type *type = types.getInt64Ty();
    size_t firstTwin = interface.getCallerDims().size(), twins = interface.origins.size();
    llvm::Value *values = builder.CreateAlloca(llvm::ArrayType::get(type, count + twins));
    for (size_t position : llvm::seq(count))
      builder.CreateStore(
          builder.getArgument(first + position),
          builder.CreateConstGEP1_64(type, values, position + (position < firstTwin ? 0 : twins)));
    if (twins == 0)
      return values;
    // Every input may have a twin, so those are copied in a loop.
    Constant *origins = numbers<uint64_t>(llvm::to_vector_of<uint64_t>(interface.origins));
    llvm::BasicBlock *before = builder.GetInsertBlock();
    auto *body = llvm::BasicBlock::Create(builder.getContext(), "", builder.getFunction());
    auto *after = llvm::BasicBlock::Create(builder.getContext(), "", builder.getFunction());
    builder.CreateBr(body);
    builder.SetInsertPoint(body);
    llvm::PHINode *twin = builder.CreatePHI(type, 2);
    auto load = [&](llvm::Value *array, llvm::Value *position) {
      return builder.CreateLoad(type, builder.CreateGEP(type, array, position));
    };
    builder.CreateStore(
        load(values, load(origins, twin)),
        builder.CreateGEP(type, values, builder.CreateAdd(twin, builder.getInt64(firstTwin))));
    llvm::Value *next = builder.CreateAdd(twin, builder.getInt64(1));
    twin->addIncoming(builder.getInt64(0), before);
    twin->addIncoming(next, body);
    builder.CreateCondBr(builder.CreateICmpEQ(next, builder.getInt64(twins)), after, body);
    builder.SetInsertPoint(after);
    return values;
  }

  void emitTypedCall(StringRef name, Constant *descriptor, int64_t number,
                     const Signature &signature) {
    llvm::Type *pointer = types.getPtrTy(), *status = types.getInt32Ty();
    size_t dimCount = listDims(interface, signature).size() - interface.origins.size();
    auto ports = llvm::to_vector(
        llvm::make_pointer_range(llvm::concat<const Port>(signature.inputs, signature.outputs)));
    size_t bufferCount =
        llvm::count_if(ports, [](const Port *port) { return !port->isInContext(); });
    if (dimCount + bufferCount > maxTypedParameters)
      return;
    SmallVector<llvm::Type *> parameters{pointer};
    parameters.append(dimCount, types.getInt64Ty());
    parameters.append(bufferCount, pointer);
    HostBuilder builder(module, model, name, status, parameters, /*isExported=*/true);
    llvm::Value *buffers = builder.CreateAlloca(llvm::ArrayType::get(pointer, ports.size()));
    llvm::Value *dims = spillDims(builder, 1, dimCount);
    for (size_t next = 1 + dimCount; auto [position, port] : llvm::enumerate(ports))
      builder.CreateStore(port->isInContext() ? llvm::Constant::getNullValue(pointer)
                                              : builder.getArgument(next++),
                          builder.CreateConstGEP1_64(pointer, buffers, position));
    llvm::FunctionCallee call = module.getOrInsertFunction(
        "tenon_call_dense", status, pointer, pointer, types.getInt32Ty(), pointer, pointer);
    builder.CreateRet(builder.CreateCall(
        call, {builder.getArgument(0), descriptor, integer(number), dims, buffers}));
  }

  void emitWorkspaceSize(llvm::Function *measure) {
    llvm::Type *i64 = types.getInt64Ty();
    size_t dimCount = interface.getCallerDims().size(), extentCount = 0;
    for (const Port &output : interface.outputs)
      extentCount += output.shape.size();
    HostBuilder builder(module, model, "workspace_size", i64,
                        SmallVector<llvm::Type *>(dimCount, i64), /*isExported=*/true);
    auto allocate = [&](size_t count) {
      return builder.CreateAlloca(llvm::ArrayType::get(i64, count));
    };
    llvm::Value *extents = allocate(extentCount), *size = allocate(1);
    llvm::Value *fault = allocate(1 + TENON_FAULT_VALUES);
    llvm::Value *dims = spillDims(builder, 0, dimCount);
    auto refuse = [&] { builder.CreateRet(builder.getInt64(-1)); };
    for (size_t position : llvm::seq(dimCount))
      builder.exitIf(builder.CreateIsNeg(builder.getArgument(position)), refuse);
    builder.exitIf(
        builder.CreateIsNotNull(builder.CreateCall(measure, {dims, extents, size, fault})), refuse);
    builder.CreateRet(builder.CreateLoad(i64, size));
  }

  llvm::Module &module;
  const Model &model;
  const Interface &interface;
  llvm::IRBuilder<> types;
};

} // namespace

void emitAbi(llvm::Module &module, const Model &model, StringRef weightsPath) {
  AbiEmitter(module, model).emit(weightsPath);
}

} // namespace tenon
