// Works out inputs at compile time, and collects those that stand in the way.
#include "compiler/import/NodeReader.h"

#include "compiler/import/ModelBuilder.h"

namespace tenon {

/// Lists of sizes, axes and scales are short. Working out a longer one could take any time.
static constexpr int64_t maxKnownElements = 1 << 16;

NodeReader::NodeReader(ModelBuilder &model) : model(model), graph(model.getGraph()) {}

Value NodeReader::withRank(Value value, size_t index, int64_t rank) {
  if (rankOf(value) == rank)
    return value;
  graph.fail("input {0} is {1} but must have rank {2}", index, typeOf(value).str(), rank);
  return graph.splat(elementTypeOf(value), Shape(rank, 1), 0);
}

template <typename List>
List NodeReader::withCount(List list, size_t index, StringRef role, int64_t count) {
  if (std::ssize(list) == count)
    return list;
  graph.fail("input {0} ({1}) has {2} elements but must have {3}", index, role, list.size(), count);
  return List(count, 1);
}

void NodeReader::failUnknown(size_t index, StringRef role) {
  // Naming all of a node's unknowns at once spares the user a run for each.
  if (!graph.hasFailed() || !unknowns.empty())
    unknowns.push_back({input(index), llvm::formatv("input {0} ({1})", index, role)});
  graph.fail("");
}

std::optional<HostTensor> NodeReader::findConstant(Value value) {
  if (provablyLess(maxKnownElements, elementCountOf(value))) {
    graph.fail("{0} is too large for a list of sizes or axes", typeOf(value).str());
    return std::nullopt;
  }
  return model.getKnownValues().getConstant(value);
}

std::optional<Shape> NodeReader::findExprs(Value value) {
  if (std::optional<HostTensor> tensor = findConstant(value)) {
    Shape exprs;
    for (int64_t position : llvm::seq(tensor->getElementCount())) {
      int64_t whole = tensor->getInteger(position);
      if (isFloat(tensor->getElementType()) && double(whole) != tensor->getDouble(position))
        return std::nullopt;
      exprs.push_back(whole);
    }
    return exprs;
  }
  // Exporters convert sizes to floats to make a range of floats.
  if (auto map = value.getDefiningOp<MapOp>();
      map && map.getFunction() == Function::Cast && isFloat(elementTypeOf(value)))
    value = map.getInputs()[0];
  return model.getKnownValues().getExprs(value);
}

Shape NodeReader::knownExprs(size_t index, StringRef role) {
  Value value = input(index);
  if (!isInteger(elementTypeOf(value)) && elementTypeOf(value) != ElementType::Bool)
    graph.fail("input {0} ({1}) is {2} but must hold integers", index, role, typeOf(value).str());
  else if (std::optional<Shape> exprs = findExprs(value))
    return *exprs;
  else if (std::optional<Shape> sizes = getDataExtents().getExprs(value))
    return *sizes;
  else
    failUnknown(index, role);
  return {};
}

bool NodeReader::isConstant(Value value) { return model.getKnownValues().isConstant(value); }

DataExtents &NodeReader::getDataExtents() { return model.getDataExtents(); }

RandomKeys &NodeReader::getRandomKeys() { return model.getRandomKeys(); }

SmallVector<int64_t> NodeReader::knownInts(size_t index, StringRef role) {
  if (std::optional<SmallVector<int64_t>> numbers = getStaticShape(knownExprs(index, role)))
    return *numbers;
  failUnknown(index, role);
  return {};
}

SmallVector<double> NodeReader::knownFloats(size_t index, StringRef role) {
  if (std::optional<HostTensor> tensor = findConstant(input(index)))
    return llvm::map_to_vector(llvm::seq(tensor->getElementCount()),
                               [&](int64_t position) { return tensor->getDouble(position); });
  failUnknown(index, role);
  return {};
}

Shape NodeReader::knownExprs(size_t index, StringRef role, int64_t count) {
  return withCount(knownExprs(index, role), index, role, count);
}

SmallVector<int64_t> NodeReader::knownInts(size_t index, StringRef role, int64_t count) {
  return withCount(knownInts(index, role), index, role, count);
}

double NodeReader::knownFloat(size_t index, StringRef role) {
  return withCount(knownFloats(index, role), index, role, 1)[0];
}

bool NodeReader::needsUnboundedSizes(size_t index) {
  Value list = input(index);
  return isInteger(elementTypeOf(list)) && getStaticShape(shapeOf(list)) &&
         provablyLessEqual(elementCountOf(list), 2 * maxInternalRank) && !isConstant(list) &&
         !findExprs(list) && !getDataExtents().getExprs(list);
}

Shape NodeReader::knownShape(size_t index, StringRef role) {
  Shape shape = needsUnboundedSizes(index) ? getDataExtents().getUnboundedExprs(input(index))
                                           : knownExprs(index, role);
  graph.require(shape, "input " + Twine(index) + " (" + role + ") is " + toString(shape) +
                           ", which has a negative extent");
  return shape;
}

Shape NodeReader::knownShape(size_t index, StringRef role, int64_t count) {
  return withCount(knownShape(index, role), index, role, count);
}

Shape NodeReader::knownAmounts(size_t index, StringRef role) {
  return needsUnboundedSizes(index)
             ? getDataExtents().getUnboundedExprs(input(index), /*areSigned=*/true)
             : knownExprs(index, role);
}

Shape NodeReader::knownNewShape(size_t index, Value x, bool copiesZeros) {
  using enum Function;
  if (!needsUnboundedSizes(index))
    return knownExprs(index, "shape");
  Value list = flatten(graph, graph.convert(input(index), ElementType::I64)), others = graph.dim(1);
  SmallVector<std::optional<Expr>> known;
  SmallVector<Value> entries;
  for (int64_t axis : llvm::seq(elementCountOf(list).getConstantTerm())) {
    known.push_back(findElement(list, axis));
    Value entry = pick(graph, list, 0, axis);
    if (copiesZeros && axis < rankOf(x))
      entry = graph.select(graph.map(Eq, {entry, 0}), graph.dim(shapeOf(x)[axis]), entry);
    others = graph.mul(others, graph.map(Abs, {entries.emplace_back(entry)}));
  }
  Value inferred = graph.div(graph.dim(elementCountOf(x)), others);
  return llvm::map_to_vector<4>(llvm::zip(known, entries), [&](auto pair) {
    auto [expr, entry] = pair;
    return expr ? *expr
                : graph.size(graph.select(graph.map(Eq, {entry, -1}), inferred, entry),
                             std::nullopt, "extent");
  });
}

std::optional<Expr> NodeReader::findElement(Value vector, int64_t position) {
  if (graph.hasFailed() || !provablyLessEqual(elementCountOf(vector), maxKnownElements))
    return std::nullopt;
  return getDataExtents().getKnownEntry(vector, position);
}

bool NodeReader::reportFaults() {
  if (unknowns.empty())
    return model.reportGraphError();
  graph.takeError();
  for (const Unknown &unknown : unknowns)
    model.reportUnknownValue(unknown.value, unknown.role);
  return true;
}

} // namespace tenon
