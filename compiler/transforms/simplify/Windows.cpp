// A mask that spells a window is a step function of the distance from the query to the key.
// Comparisons of positions make such functions, maps combine them, and a constant is searched for
// one.
#include "compiler/transforms/simplify/Windows.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/reference/Kernels.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon::simplify {
namespace {

using enum Function;

constexpr int maxDepth = 10;
/// Beside any ordinary score, this has a weight of exactly 0.
constexpr double hiddenScore = -1e30;

/// `values[i]` holds for the distances from `cuts[i - 1]` up to, but not including, `cuts[i]`.
struct Steps {
  SmallVector<Expr, 2> cuts;
  SmallVector<double, 3> values;

  void append(const Expr &cut, double value) {
    if (value == values.back())
      return;
    cuts.push_back(cut);
    values.push_back(value);
  }
};

class Matcher {
public:
  explicit Matcher(ShapeRef scores)
      : index(makeIndices(scores)), queryId(scores.size() - 2), keyId(scores.size() - 1) {
    index[queryId] = Expr::keptIndex(queryId, scores[queryId]);
    index[keyId] = Expr::keptIndex(keyId, scores[keyId]);
  }

  std::optional<Steps> match(Value value) { return match({value, index}, maxDepth); }

private:
  std::optional<Steps> match(Element element, int depth) {
    if (std::optional<double> number = matchNumber(element.tensor))
      return Steps{{}, {*number}};
    element = resolveViews(element);
    if (auto constant = element.tensor.getDefiningOp<ConstantOp>())
      return search(constant, element.index);
    auto map = element.tensor.getDefiningOp<MapOp>();
    if (!map || depth == 0 || --budget < 0)
      return std::nullopt;
    if (llvm::is_contained({Lt, Le, Gt, Ge}, map.getFunction()))
      if (std::optional<Steps> steps = compare(map, element.index))
        return steps;
    SmallVector<Steps, 3> operands;
    for (Value input : map.getInputs())
      if (std::optional<Steps> steps = match({input, element.index}, depth - 1))
        operands.push_back(*steps);
      else
        return std::nullopt;
    return combine(map, operands);
  }

  /// The value of an integer that only positions and dimensions make.
  std::optional<Expr> getPosition(Element element, int depth) {
    element = resolveViews(element);
    Value value = element.tensor;
    if (!llvm::is_contained({ElementType::I32, ElementType::I64}, elementTypeOf(value)) ||
        depth == 0 || --budget < 0)
      return std::nullopt;
    if (std::optional<HostTensor> splat = getSplat(value))
      return splat->getInteger(0);
    if (auto constant = value.getDefiningOp<ConstantOp>())
      return matchRange(getTensor(constant), dot(element.index, rowMajorStrides(shapeOf(value))));
    if (auto iota = value.getDefiningOp<IotaOp>())
      return element.index[iota.getAxis()];
    if (auto dims = value.getDefiningOp<DimsOp>(); dims && dims.getValues().size() == 1)
      return dims.getValues()[0];
    auto map = value.getDefiningOp<MapOp>();
    if (!map || !llvm::is_contained({Cast, Add, Sub}, map.getFunction()))
      return std::nullopt;
    std::optional<Expr> a = getPosition({map.getInputs().front(), element.index}, depth - 1);
    if (!a || map.getFunction() == Cast)
      return a;
    std::optional<Expr> b = getPosition({map.getInputs().back(), element.index}, depth - 1);
    return b ? std::optional(map.getFunction() == Add ? *a + *b : *a - *b) : std::nullopt;
  }

  static std::optional<Expr> matchRange(const HostTensor &tensor, const Expr &address) {
    Expr first = tensor.getElementCount() ? tensor.getInteger(0) : 0;
    for (int64_t position : llvm::seq(tensor.getElementCount()))
      if (first + position != tensor.getInteger(position))
        return std::nullopt;
    return first + address;
  }

  std::optional<Steps> compare(MapOp map, ShapeRef at) {
    std::optional<Expr> a = getPosition({map.getInputs()[0], Shape(at)}, maxDepth);
    std::optional<Expr> b = getPosition({map.getInputs()[1], Shape(at)}, maxDepth);
    if (!a || !b)
      return std::nullopt;
    Function function = map.getFunction();
    // The comparison holds where this is not negative.
    Expr margin =
        (function == Ge || function == Gt ? *a - *b : *b - *a) - (function == Lt || function == Gt);
    Expr distance = index[keyId] - index[queryId];
    if (Expr rest = margin - distance; !rest.getIndexMask())
      return Steps{{-rest}, {0, 1}};
    if (Expr rest = margin + distance; !rest.getIndexMask())
      return Steps{{rest + 1}, {1, 0}};
    return std::nullopt;
  }

  std::optional<Steps> search(ConstantOp constant, ShapeRef at) {
    Expr address = dot(at, rowMajorStrides(shapeOf(constant)));
    std::optional<int64_t> down = address.getStride(queryId).value_or(address).getConstant();
    std::optional<int64_t> across = address.getStride(keyId).value_or(address).getConstant();
    if (!down || !across || *down <= 0 || *across != 1 ||
        address != index[queryId] * *down + index[keyId])
      return std::nullopt;
    // Whatever part of the matrix a call takes, its first row and column are the same.
    HostTensor tensor = getTensor(constant);
    int64_t columns = *down, rows = tensor.getElementCount() / columns;
    if (rows == 0 || shapeOf(constant).back() != columns)
      return std::nullopt;
    for (int64_t position : llvm::seq(columns, rows * columns))
      if (position % columns > 0 &&
          tensor.getDouble(position) != tensor.getDouble(position - columns - 1))
        return std::nullopt;
    Steps steps{{}, {tensor.getDouble((rows - 1) * columns)}};
    for (int64_t distance = 2 - rows; distance < columns && steps.cuts.size() <= 2; ++distance)
      steps.append(distance, tensor.getDouble(distance < 0 ? -distance * columns : distance));
    return steps.cuts.size() <= 2 ? std::optional(steps) : std::nullopt;
  }

  static std::optional<Steps> combine(MapOp map, ArrayRef<Steps> operands) {
    SmallVector<size_t> positions(operands.size());
    auto apply = [&] {
      SmallVector<HostTensor> inputs;
      for (auto [input, steps, position] : llvm::zip(map.getInputs(), operands, positions))
        inputs.emplace_back(elementTypeOf(input), Axes()).set(0, steps.values[position]);
      HostTensor result(elementTypeOf(map), {});
      reference::evaluateMap(map.getFunction(), inputs, result);
      return result.getDouble(0);
    };
    Steps result{{}, {apply()}};
    while (true) {
      std::optional<Expr> next;
      for (auto [steps, position] : llvm::zip(operands, positions))
        if (position < steps.cuts.size()) {
          if (!next || provablyLessEqual(steps.cuts[position], *next))
            next = steps.cuts[position];
          else if (!provablyLessEqual(*next, steps.cuts[position]))
            return std::nullopt;
        }
      if (!next)
        return result;
      for (auto [steps, position] : llvm::zip(operands, positions))
        position += position < steps.cuts.size() && steps.cuts[position] == *next;
      result.append(*next, apply());
    }
  }

  Shape index;
  unsigned queryId, keyId;
  int budget = 256;
};

struct Window {
  std::optional<Expr> first, last;
  /// What takes the place of a hidden score, or is added to it.
  double fill;
};

std::optional<Window> matchWindow(const Attention::Change &change, ShapeRef scores) {
  bool isSelect = change.function == Select;
  std::optional<Steps> steps =
      isSelect || change.function == Add ? Matcher(scores).match(change.others[0]) : std::nullopt;
  if (!steps || steps->cuts.empty())
    return std::nullopt;
  const double *seen = llvm::find(steps->values, isSelect && change.position == 1);
  size_t position = seen - steps->values.begin(), after = steps->cuts.size() - position;
  if (position > 1 || after > 1)
    return std::nullopt;
  Window window{.fill = -INFINITY};
  if (position == 1)
    window.first = steps->cuts.front();
  if (after == 1)
    window.last = steps->cuts.back() - 1;
  for (const double &value : steps->values)
    if (double fill = isSelect ? matchNumber(change.others[1]).value_or(0) : value; &value != seen)
      window.fill = fill <= hiddenScore ? std::max(window.fill, fill) : 0;
  return window.fill <= hiddenScore ? std::optional(window) : std::nullopt;
}

} // namespace

void recoverWindow(Attention &attention) {
  Shape scores = attention.getScoreShape();
  auto isMask = [](const Attention::Change &change) {
    return llvm::any_of(change.others, [](Value other) { return !matchNumber(other); });
  };
  // The window applies last, which only additions let it do.
  for (size_t position : llvm::reverse(llvm::seq(attention.changes.size()))) {
    std::optional<Window> window = matchWindow(attention.changes[position], scores);
    if (!window && attention.changes[position].function != Add)
      return;
    if (!window)
      continue;
    // A finite fill hides a key only beside one that is seen, and that nothing else hides.
    const Expr &queries = scores[scores.size() - 2];
    if (window->fill > -INFINITY &&
        (llvm::count_if(attention.changes, isMask) > 1 || attention.first || attention.last ||
         (window->last && !provablyNonNegative(*window->last)) ||
         (window->first && !provablyLessEqual(*window->first, scores.back() - queries))))
      continue;
    if (window->first)
      attention.first = max(attention.first.value_or(*window->first), *window->first);
    if (window->last)
      attention.last = min(attention.last.value_or(*window->last), *window->last);
    attention.changes.erase(attention.changes.begin() + position);
  }
}

} // namespace tenon::simplify
