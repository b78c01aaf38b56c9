// Checked access to an operator's inputs, outputs and options.
#include "compiler/import/tflite/Node.h"

#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/ModelImporter.h"

namespace tenon::tflite {

/// Lists of sizes and axes are short. Working out a longer one could take any time.
static constexpr int64_t maxKnownElements = 1 << 16;

Node::Node(ModelImporter &importer, const stored::Operator &op, ArrayRef<Operand> inputs,
           ArrayRef<TensorFormat> outputs)
    : importer(importer), graph(importer.getModel().getGraph()), op(op), inputs(inputs),
      outputs(outputs) {}

const void *Node::getEmptyTable() {
  static const flatbuffers::DetachedBuffer buffer = [] {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(flatbuffers::Offset<flatbuffers::Table>(builder.EndTable(builder.StartTable())));
    return builder.Release();
  }();
  return flatbuffers::GetRoot<flatbuffers::Table>(buffer.data());
}

Value Node::input(size_t index) {
  if (!hasInput(index))
    return graph.fail("input {0} is missing", index);
  const Item &item = inputs[index].item;
  return item.tensor ? item.tensor : importer.getVariables().read(item.variable);
}

Value Node::withRank(Value value, size_t index, int64_t rank) {
  if (rankOf(value) == rank)
    return value;
  graph.fail("input {0} is {1} but must have rank {2}", index, typeOf(value).str(), rank);
  return graph.splat(elementTypeOf(value), Shape(rank, 1), 0);
}

Value Node::input(size_t index, int64_t rank) { return withRank(input(index), index, rank); }
Value Node::real(size_t index, int64_t rank) { return withRank(real(index), index, rank); }

Value Node::indexInput(size_t index) {
  Value value = input(index);
  if (!isInteger(elementTypeOf(value)))
    graph.fail("input {0} is {1} but must hold integers", index, typeOf(value).str());
  return value;
}

Value Node::real(size_t index) {
  return isQuantized(index) ? toReal(graph, input(index), getQuantization(index)) : input(index);
}

void Node::assign(size_t index, Value value) {
  if (std::string variable = getItem(index).variable; !variable.empty())
    importer.getVariables().write(variable, value);
  else
    graph.fail("input {0} must be a variable", index);
}

bool Node::isQuantized(size_t index) const {
  return getQuantization(index) && getByteSize(inputs[index].format.type) <= 2;
}

bool Node::isEightBit(ArrayRef<size_t> indices) const {
  auto matches = [](const TensorFormat &format) {
    return format.quantization && getByteSize(format.type) == 1;
  };
  return matches(getOutputFormat()) && llvm::all_of(indices, [&](size_t index) {
           return hasInput(index) && matches(inputs[index].format);
         });
}

static const TensorFormat &getPlainFormat() {
  static const TensorFormat format;
  return format;
}

const Quantization &Node::getQuantization(size_t index) const {
  return (hasInput(index) ? inputs[index].format : getPlainFormat()).quantization;
}

const TensorFormat &Node::getOutputFormat(size_t index) const {
  return index < outputs.size() ? outputs[index] : getPlainFormat();
}

Affine Node::toAffine(const Quantization &quantization) {
  if (quantization.scales.size() == 1)
    return {quantization.scales[0], quantization.zeroPoints[0]};
  graph.fail("its activations need one scale each, not {0}", quantization.scales.size());
  return {};
}

void Node::failUnknown(size_t index, StringRef role) {
  // Naming all of a node's unknowns at once spares the user a run for each.
  if (!graph.hasFailed() || !unknowns.empty())
    unknowns.push_back({input(index), llvm::formatv("input {0} ({1})", index, role)});
  graph.fail("");
}

Shape Node::knownExprs(size_t index, StringRef role) {
  Value value = indexInput(index);
  if (provablyLess(maxKnownElements, typeOf(value).getElementCount())) {
    graph.fail("input {0} is {1}, too large for the {2}", index, typeOf(value).str(), role);
    return {};
  }
  if (std::optional<HostTensor> tensor = importer.getKnownValues().getConstant(value))
    return llvm::map_to_vector<4>(llvm::seq(tensor->getElementCount()),
                                  [&](int64_t at) { return Expr(tensor->getInteger(at)); });
  if (std::optional<Shape> exprs = importer.getKnownValues().getExprs(value))
    return *exprs;
  if (std::optional<Shape> sizes = DataExtents(graph, importer.getKnownValues()).getExprs(value))
    return *sizes;
  failUnknown(index, role);
  return {};
}

Shape Node::knownExprs(size_t index, StringRef role, int64_t count) {
  Shape exprs = knownExprs(index, role);
  if (std::ssize(exprs) == count)
    return exprs;
  graph.fail("input {0} ({1}) has {2} elements but must have {3}", index, role, exprs.size(),
             count);
  return Shape(count, 1);
}

SmallVector<int64_t> Node::knownInts(size_t index, StringRef role) {
  if (std::optional<SmallVector<int64_t>> numbers = getStaticShape(knownExprs(index, role)))
    return *numbers;
  failUnknown(index, role);
  return {};
}

SmallVector<int64_t> Node::knownInts(size_t index, StringRef role, int64_t count) {
  if (std::optional<SmallVector<int64_t>> numbers = getStaticShape(knownExprs(index, role, count)))
    return *numbers;
  failUnknown(index, role);
  return SmallVector<int64_t>(count, 1);
}

double Node::knownFloat(size_t index, StringRef role) {
  if (std::optional<HostTensor> tensor = importer.getKnownValues().getConstant(scalarInput(index)))
    return tensor->getDouble(0);
  failUnknown(index, role);
  return 1;
}

std::optional<Expr> Node::findElement(Value vector, int64_t position) {
  if (graph.hasFailed() || !provablyLessEqual(typeOf(vector).getElementCount(), maxKnownElements))
    return std::nullopt;
  return DataExtents(graph, importer.getKnownValues()).getKnownEntry(vector, position);
}

bool Node::reportFaults() {
  ModelBuilder &model = importer.getModel();
  if (unknowns.empty())
    return model.reportGraphError();
  graph.takeError();
  for (const Unknown &unknown : unknowns)
    model.reportUnknownValue(unknown.value, unknown.role);
  return true;
}

} // namespace tenon::tflite
