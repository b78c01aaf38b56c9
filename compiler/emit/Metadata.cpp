// Fills in a module's metadata from its schedule.
#include "compiler/emit/Metadata.h"

#include "compiler/transforms/memory/Arena.h"

#include "schemas/module_generated.h"

#include "tenon/abi.h"

namespace tenon {
namespace {

/// Writes tables with shared strings, since a large model repeats most of them.
class MetadataWriter {
public:
  explicit MetadataWriter(const Model &model) : model(model) {}

  std::vector<uint8_t> write() {
    auto name = string(model.interface.name), version = string(TENON_VERSION);
    auto triple = string(model.targets[0].triple.str());
    auto variants =
        strings(llvm::map_range(model.targets, [](auto &target) { return target.name; }));
    auto dims = strings(model.interface.dims);
    auto inputs = tables(model.interface.inputs, &MetadataWriter::writeTensor);
    auto outputs = tables(model.interface.outputs, &MetadataWriter::writeTensor);
    auto steps = writeSteps(model.entries[0].function);
    auto plan = writeArena(model.entries[0].function);
    std::vector<Offset<metadata::Function>> passes;
    if (const std::optional<GradientInterface> &gradient = model.interface.gradient)
      passes = {writeFunction(model.entries[1].function, gradient->forward),
                writeFunction(model.entries[2].function, gradient->backward)};
    auto functions = builder.CreateVector(passes);
    metadata::FinishModuleBuffer(
        builder, metadata::CreateModule(builder, name, version, triple, variants, dims, inputs,
                                        outputs, model.weights.getSize(), steps, plan, functions));
    return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
  }

private:
  template <typename T>
  using Offset = flatbuffers::Offset<T>;
  template <typename T>
  using List = Offset<flatbuffers::Vector<Offset<T>>>;

  Offset<flatbuffers::String> string(const std::string &text) {
    return builder.CreateSharedString(text);
  }

  template <typename Range>
  List<flatbuffers::String> strings(const Range &texts) {
    auto offsets =
        llvm::map_to_vector(texts, [&](const auto &text) { return string(std::string(text)); });
    return builder.CreateVector(offsets.data(), offsets.size());
  }

  template <typename Range, typename Table, typename Item>
  List<Table> tables(const Range &items, Offset<Table> (MetadataWriter::*writeItem)(Item)) {
    auto offsets =
        llvm::map_to_vector(items, [&](const auto &item) { return (this->*writeItem)(item); });
    return builder.CreateVector(offsets.data(), offsets.size());
  }

  List<metadata::Step> writeSteps(FuncOp function) {
    SmallVector<LaunchOp> launches;
    function.walk([&](LaunchOp launch) { launches.push_back(launch); });
    return tables(launches, &MetadataWriter::writeStep);
  }

  Offset<metadata::Arena> writeArena(FuncOp function) {
    Arena arena(function);
    auto buffers = tables(arena.buffers, &MetadataWriter::writeBuffer);
    return metadata::CreateArena(builder, arena.size, arena.lowerBound,
                                 model.interface.dims.empty() ? 0 : assumedExtent, buffers);
  }

  Offset<metadata::Function> writeFunction(FuncOp function, const Signature &signature) {
    auto name = string(function.getName().str());
    auto inputs = tables(signature.inputs, &MetadataWriter::writeTensor);
    auto outputs = tables(signature.outputs, &MetadataWriter::writeTensor);
    auto steps = writeSteps(function);
    return metadata::CreateFunction(builder, name, inputs, outputs, steps, writeArena(function));
  }

  Offset<metadata::Tensor> writeTensor(const Port &port) {
    auto name = string(port.name), type = string(getName(port.type).str());
    auto shape = strings(llvm::map_range(port.shape, [](const Expr &e) { return e.str(); }));
    return metadata::CreateTensor(builder, name, type, shape);
  }

  Offset<metadata::Step> writeStep(LaunchOp launch) {
    FuncOp kernel = model.getKernel(launch);
    llvm::SetVector<StringRef> nodes, ops;
    auto fused = dyn_cast<mlir::FusedLoc>(launch.getLoc());
    for (Location location : fused ? SmallVector<Location>(fused.getLocations())
                                   : SmallVector<Location>{launch.getLoc()})
      if (StringRef node = getNodeName(location); !node.empty())
        nodes.insert(node);
    for (Operation &op : kernel.front().without_terminator())
      if (auto map = dyn_cast<MapOp>(op))
        ops.insert(getInfo(map.getFunction()).name);
      else if (!isa<View, ConstantOp, HoleOp>(op))
        ops.insert(op.getName().stripDialect());
    if (ops.empty())
      ops.insert("copy");
    auto name = string(kernel.getName().str());
    auto nodeNames = strings(nodes), opNames = strings(ops);
    auto shape = string(getSlotType(kernel, kernel.getNumArguments()).str());
    return metadata::CreateStep(builder, name, nodeNames, opNames, shape);
  }

  Offset<metadata::Buffer> writeBuffer(const Lifetime &lifetime) {
    BufferOp buffer = lifetime.buffer;
    auto node = string(getNodeName(buffer.getLoc()).str()), shape = string(buffer.getType().str());
    return metadata::CreateBuffer(builder, node, shape, lifetime.offset, lifetime.size,
                                  lifetime.first, lifetime.last);
  }

  const Model &model;
  flatbuffers::FlatBufferBuilder builder;
};

} // namespace

std::vector<uint8_t> buildMetadata(const Model &model) { return MetadataWriter(model).write(); }

} // namespace tenon
