// Fills in a module's metadata from its schedule.
#include "compiler/codegen/model/Metadata.h"

#include "compiler/codegen/model/Scaling.h"
#include "compiler/codegen/model/Work.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Seed.h"
#include "compiler/transforms/memory/Arena.h"
#include "compiler/transforms/memory/Footprint.h"

#include "schemas/module_generated.h"

#include "tenon/abi.h"

#include <numeric>

namespace tenon {
namespace {

SmallVector<Location> getLocations(LaunchOp launch) {
  if (auto fused = dyn_cast<mlir::FusedLoc>(launch.getLoc()))
    return SmallVector<Location>(fused.getLocations());
  return {launch.getLoc()};
}

/// Launches share a kernel, whose ops are located at the nodes of only the first. Their kinds are
/// those of the others' nodes.
StringRef findMainNode(LaunchOp launch, FuncOp kernel) {
  Operation *heaviest = findHeaviestOp(kernel);
  StringRef last;
  SmallVector<Location> locations = getLocations(launch);
  for (Location location : llvm::reverse(locations)) {
    StringRef name = getNodeName(location);
    if (!name.empty() && heaviest && getNodeKind(location) == getNodeKind(heaviest->getLoc()))
      return name;
    last = last.empty() ? name : last;
  }
  return last;
}

std::string describeScope(Operation *op) {
  SmallVector<std::string> scopes;
  for (Operation *parent; !isa<FuncOp>(parent = op->getParentOp()); op = parent)
    if (auto loop = dyn_cast<LoopOp>(parent))
      scopes.push_back((loop.getConditional() ? "while" : "loop") +
                       (loop.hasCount() ? " " + loop.getTripCount().str() : ""));
    else if (isa<IfOp>(parent))
      scopes.push_back(op->getParentRegion()->getRegionNumber() == 0 ? "then" : "else");
  return llvm::join(llvm::reverse(scopes), " / ");
}

int64_t countLaunches(LaunchOp launch) {
  int64_t count = 1;
  for (auto loop = launch->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>())
    if (loop.hasCount())
      count = countElements({count, std::max<int64_t>(estimate(loop.getTripCount(), loop), 0)});
  return count;
}

/// The positions that Step.reads and Step.writes hold.
llvm::DenseMap<Value, int32_t> numberBuffers(const Entry &entry, const Arena &arena) {
  FuncOp function = entry.function;
  auto inputs = int32_t(entry.signature.inputs.size());
  auto ports = inputs + int32_t(entry.signature.outputs.size());
  llvm::DenseMap<Value, int32_t> numbers;
  // Saved values all lie in the last input or output.
  for (auto [position, value] : llvm::enumerate(function.getArguments()))
    numbers[value] = std::min(int32_t(position), inputs - 1);
  numbers.erase(findSeed(function));
  for (auto [position, value] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    numbers[value] = std::min(inputs + int32_t(position), ports - 1);
  for (auto [position, lifetime] : llvm::enumerate(arena.buffers))
    numbers[BufferOp(lifetime.buffer)] = ports + int32_t(position);
  return numbers;
}

/// The bytes that a buffer has in common with the one that it may write over.
int64_t countSharedBytes(const Arena &arena, const Lifetime &lifetime) {
  if (!lifetime.overwrites)
    return 0;
  const Lifetime &other = arena.buffers[*lifetime.overwrites];
  int64_t end = std::min(lifetime.offset + lifetime.size, other.offset + other.size);
  return std::max<int64_t>(end - std::max(lifetime.offset, other.offset), 0);
}

/// The bytes of the arena that are in use at each step.
std::vector<int64_t> countLiveBytes(const Arena &arena, size_t steps) {
  // A condition can be read after the last launch.
  std::vector<int64_t> bytes(steps + 2);
  for (const Lifetime &lifetime : arena.buffers)
    if (lifetime.first >= 0) {
      int64_t shared = countSharedBytes(arena, lifetime);
      bytes[lifetime.first] += lifetime.size - shared;
      bytes[lifetime.first + 1] += shared;
      bytes[lifetime.last + 1] -= lifetime.size;
    }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

/// Writes tables with shared strings, since a large model repeats most of them.
class MetadataWriter {
public:
  explicit MetadataWriter(const Model &model) : model(model) {}

  std::vector<uint8_t> write(const FirmwareSizes *sizes) {
    auto name = string(model.interface.name), version = string(TENON_VERSION);
    auto triple = string(model.targets[0].triple.str());
    auto variants =
        strings(llvm::map_range(model.targets, [](auto &target) { return target.name; }));
    Interface shown = model.interface.withoutTwins();
    auto dims = strings(shown.dims);
    auto inputs = tables(shown.inputs, &MetadataWriter::writeTensor);
    auto outputs = tables(shown.outputs, &MetadataWriter::writeTensor);
    auto [steps, plan] = writeSchedule(model.entries[0]);
    std::vector<Offset<metadata::Function>> passes;
    for (const Entry &entry : llvm::drop_begin(model.entries))
      passes.push_back(writeFunction(entry));
    auto functions = builder.CreateVector(passes);
    auto states = tables(model.interface.states, &MetadataWriter::writeState);
    auto stateDict = writeStateDict();
    auto scaling = writeScaling();
    auto firmware = sizes ? writeFirmware(*sizes) : 0;
    return finish(metadata::CreateModule(builder, name, version, triple, variants, dims, inputs,
                                         outputs, model.weights.getSize(), steps, plan, functions,
                                         states, stateDict, Footprint(model.module).saved, scaling,
                                         firmware));
  }

  std::vector<uint8_t> writeLeast() {
    auto stateDict = writeStateDict();
    if (stateDict.IsNull())
      return {};
    metadata::ModuleBuilder module(builder);
    module.add_state_dict(stateDict);
    return finish(module.Finish());
  }

private:
  template <typename T>
  using Offset = flatbuffers::Offset<T>;
  template <typename T>
  using List = Offset<flatbuffers::Vector<Offset<T>>>;

  std::vector<uint8_t> finish(Offset<metadata::Module> root) {
    metadata::FinishModuleBuffer(builder, root);
    return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
  }

  Offset<flatbuffers::String> string(const std::string &text) {
    // A model's names may be any bytes, but the schema's strings and JSON's are UTF-8.
    return builder.CreateSharedString(llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text));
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

  std::pair<List<metadata::Step>, Offset<metadata::Arena>> writeSchedule(const Entry &entry) {
    FuncOp function = entry.function;
    // Arenas that a call takes later are shown on top of the workspace.
    Arena arena(function, {});
    for (const auto &[size, ops] : divideIntoArenas(function)) {
      Arena part(function, ops);
      size_t earlier = arena.buffers.size();
      for (Lifetime lifetime : part.buffers) {
        lifetime.offset += arena.size;
        if (lifetime.overwrites)
          *lifetime.overwrites += earlier;
        arena.buffers.push_back(lifetime);
      }
      arena.size += part.size;
      arena.lowerBound += part.lowerBound;
    }
    bufferNumbers = numberBuffers(entry, arena);
    SmallVector<LaunchOp> launches;
    function.walk([&](LaunchOp launch) { launches.push_back(launch); });
    for (Lifetime &lifetime : arena.buffers)
      if (countSharedBytes(arena, lifetime) == 0)
        lifetime.overwrites.reset();
    for (auto [launch, bytes] : llvm::zip(launches, countLiveBytes(arena, launches.size())))
      liveBytes[launch] = bytes;
    auto steps = tables(launches, &MetadataWriter::writeStep);
    auto buffers = tables(arena.buffers, &MetadataWriter::writeBuffer);
    auto typical = llvm::map_to_vector(model.interface.getCallerDims(), [&](StringRef dim) {
      return estimate(Expr::symbol(dim), function);
    });
    auto dims = builder.CreateVector(typical.data(), typical.size());
    int64_t shared = !typical.empty() && llvm::all_equal(typical) ? typical[0] : 0;
    return {steps,
            metadata::CreateArena(builder, arena.size, arena.lowerBound, shared, buffers, dims)};
  }

  Offset<metadata::Function> writeFunction(const Entry &entry) {
    auto name = string(FuncOp(entry.function).getName().str());
    auto inputs = tables(entry.signature.inputs, &MetadataWriter::writeTensor);
    auto outputs = tables(entry.signature.outputs, &MetadataWriter::writeTensor);
    auto [steps, arena] = writeSchedule(entry);
    return metadata::CreateFunction(builder, name, inputs, outputs, steps, arena);
  }

  Offset<flatbuffers::Vector<int32_t>> writeBufferNumbers(ValueRange buffers) {
    llvm::SetVector<int32_t> numbers;
    for (Value buffer : buffers)
      if (auto found = bufferNumbers.find(buffer); found != bufferNumbers.end())
        numbers.insert(found->second);
    return builder.CreateVector(numbers.getArrayRef().data(), numbers.size());
  }

  Offset<metadata::Tensor> writeTensor(const Port &port) {
    auto extents = [&](ShapeRef shape) {
      return strings(llvm::map_range(shape, [](const Expr &e) { return e.str(); }));
    };
    auto name = string(port.name), type = string(getName(port.type).str());
    auto shape = extents(port.getRealShape());
    auto largest = port.realShape.empty() || port.isInContext() ? 0 : extents(port.shape);
    auto labels = port.labels.empty() ? 0 : strings(port.labels);
    return metadata::CreateTensor(builder, name, type, shape, largest, port.isInContext(), labels);
  }

  Offset<flatbuffers::Vector<uint8_t>> writeStateDict() {
    auto stored = model.module->getAttrOfType<mlir::DenseI8ArrayAttr>(stateDictAttribute);
    if (!stored)
      return 0;
    ArrayRef<char> bytes = stored.getRawData();
    return builder.CreateVector(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size());
  }

  List<metadata::Scaling> writeScaling() {
    if (model.isOnGpu || model.targets[0].caches.getSecond() == 0)
      return 0;
    std::vector<Offset<metadata::Scaling>> rows;
    for (int32_t threads : {16, 64}) {
      Scaling scaling = estimateScaling(model, model.entries[0].function, threads);
      rows.push_back(metadata::CreateScaling(builder, threads, float(scaling.serialShare),
                                             scaling.barriers, float(scaling.speedup)));
    }
    return builder.CreateVector(rows);
  }

  /// Follows the schedules.
  Offset<metadata::Firmware> writeFirmware(const FirmwareSizes &sizes) {
    llvm::MapVector<StringRef, metadata::NodeT> nodes;
    llvm::DenseSet<int64_t> seenWeights, seenKernels;
    for (auto [launch, bytes] : liveBytes) {
      FuncOp kernel = model.getKernel(launch);
      StringRef name = findMainNode(launch, kernel);
      metadata::NodeT &node = nodes[name.empty() ? kernel.getName() : name];
      node.arena_bytes = std::max(node.arena_bytes, bytes);
      if (unsigned number = model.getKernelNumber(launch); seenKernels.insert(number).second)
        node.code_bytes += sizes.kernels[number];
      for (Value buffer : launch.getBuffers())
        if (auto constant = buffer.getDefiningOp<ConstantOp>())
          if (int64_t size = byteCountOf(buffer).getConstantTerm();
              size > 0 && seenWeights.insert(model.weights.getOffset(constant)).second)
            node.weight_bytes += size;
    }
    std::vector<Offset<metadata::Node>> rows;
    for (const auto &[name, node] : nodes)
      rows.push_back(metadata::CreateNode(builder, string(name.str()), node.weight_bytes,
                                          node.code_bytes, node.arena_bytes));
    return metadata::CreateFirmware(builder, sizes.flash,
                                    model.interface.withoutTwins().getContextSize(),
                                    sizes.stack.value_or(0), builder.CreateVector(rows));
  }

  Offset<metadata::State> writeState(const State &state) {
    Port port = state.port;
    if (Shape largest = state.getLargestShape(); largest != port.shape)
      port.realShape = std::exchange(port.shape, largest);
    auto tensor = writeTensor(port);
    return metadata::CreateState(builder, tensor, string(state.next.name), state.isInPlace);
  }

  Offset<metadata::Step> writeStep(LaunchOp launch) {
    FuncOp kernel = model.getKernel(launch);
    llvm::SetVector<StringRef> nodes, ops;
    for (Location location : getLocations(launch))
      if (StringRef node = getNodeName(location); !node.empty())
        nodes.insert(node);
    for (Operation &op : kernel.front().without_terminator())
      if (auto map = dyn_cast<MapOp>(op))
        ops.insert(getInfo(map.getFunction()).name);
      else if (auto contraction = dyn_cast<ContractOp>(op))
        ops.insert(contraction.hasWindow() ? "conv" : "matmul");
      else if (auto call = dyn_cast<ExternOp>(op))
        ops.insert(call.getFunction());
      else if (!isa<View, ConstantOp, HoleOp>(op))
        ops.insert(op.getName().stripDialect());
    if (ops.empty())
      ops.insert("copy");
    auto name = string(kernel.getName().str());
    auto nodeNames = strings(nodes), opNames = strings(ops);
    auto shape = string(getSlotType(kernel, kernel.getNumArguments()).str());
    auto mainNode = string(findMainNode(launch, kernel).str());
    auto scope = string(describeScope(launch));
    auto factors = string(describeFactors(kernel));
    ValueRange buffers = launch.getBuffers();
    auto reads = writeBufferNumbers(buffers.take_front(kernel.getNumArguments()));
    auto writes = writeBufferNumbers(buffers.drop_front(kernel.getNumArguments()));
    int64_t weightBytes = 0;
    for (Value buffer : buffers)
      if (buffer.getDefiningOp<ConstantOp>())
        weightBytes += byteCountOf(buffer).getConstantTerm();
    Work work = countWork(kernel);
    return metadata::CreateStep(
        builder, name, nodeNames, opNames, shape, mainNode, estimate(work.flops, launch),
        estimate(work.bytes, launch), weightBytes, reads, writes, scope, factors,
        runsInIntegers(kernel), countLaunches(launch),
        bufferNumbers.lookup_or(launch.getScratch(), -1), liveBytes.lookup(launch));
  }

  Offset<metadata::Buffer> writeBuffer(const Lifetime &lifetime) {
    BufferOp buffer = lifetime.buffer;
    auto node = string(getNodeName(buffer.getLoc()).str()), shape = string(buffer.getType().str());
    return metadata::CreateBuffer(builder, node, shape, lifetime.offset, lifetime.size,
                                  lifetime.first, lifetime.last,
                                  lifetime.overwrites ? int32_t(*lifetime.overwrites) : -1);
  }

  const Model &model;
  /// Of the function whose steps are being written.
  llvm::DenseMap<Value, int32_t> bufferNumbers;
  /// Of each launch so far, in order.
  llvm::MapVector<LaunchOp, int64_t> liveBytes;
  flatbuffers::FlatBufferBuilder builder;
};

} // namespace

std::vector<uint8_t> buildMetadata(const Model &model, const FirmwareSizes *firmware) {
  return MetadataWriter(model).write(firmware);
}

std::vector<uint8_t> buildLeastMetadata(const Model &model) {
  return MetadataWriter(model).writeLeast();
}

} // namespace tenon
