// Stacks expressions as the plan stacks buffers. The prover decides most maxima, and a stack of
// equal buffers is a multiple of their size, so levels are few.
#include "compiler/transforms/memory/Offsets.h"

#include "compiler/transforms/memory/Arena.h"

#include <unordered_map>

namespace tenon {
namespace {

constexpr size_t maxTerms = 8, maxCandidates = 8;

/// Whether an expression is cheap to compute again, and its coefficients safe to add to.
bool isShort(const Expr &expr) {
  auto isModest = [](int64_t number) { return llvm::AbsoluteValue(number) >> 61 == 0; };
  return expr.getTerms().size() <= maxTerms && isModest(expr.getConstantTerm()) &&
         llvm::all_of(expr.getTerms(),
                      [&](const Term &term) { return isModest(term.coefficient); });
}

class Stacker {
public:
  explicit Stacker(Offsets &offsets)
      : offsets(offsets),
        measures{unsigned(offsets.arenas.size()), 0, unsigned(offsets.levels.size())} {}

  Offsets::Measures run(ArrayRef<BufferOp> buffers) {
    for (BufferOp buffer : buffers) {
      Shape candidates{int64_t(buffer.getOffset().value_or(0))};
      for (Value below : buffer.getAbove())
        addCandidate(candidates, ends.at(below));
      Expr start = getGreatest(candidates);
      offsets.starts[buffer] = {measures.number, start};
      Expr end = start + getSize(buffer);
      ends[buffer] = isShort(end) ? end : getLevel({end});
    }
    Shape candidates{0};
    for (BufferOp buffer : buffers)
      if (llvm::none_of(buffer->getUsers(), llvm::IsaPred<BufferOp>))
        addCandidate(candidates, ends.at(buffer));
    measures.size = getGreatest(candidates);
    measures.endLevel = offsets.levels.size();
    return std::move(measures);
  }

private:
  Expr getSize(BufferOp buffer) {
    auto [known, isNew] = sizes.try_emplace(buffer.getType());
    if (!isNew)
      return known->second;
    Expr size = max(getAllocatedSize(buffer), 0);
    if (!size.isConstant())
      measures.dynamicSizes.push_back(size);
    return known->second = isShort(size) ? size : getLevel({size});
  }

  /// Keeps only the candidates that may be the greatest.
  void addCandidate(Shape &candidates, const Expr &height) {
    if (llvm::any_of(candidates, [&](const Expr &e) { return provablyLessEqual(height, e); }))
      return;
    llvm::erase_if(candidates, [&](const Expr &e) { return provablyLessEqual(e, height); });
    if (candidates.size() == maxCandidates)
      candidates = {getLevel(candidates)};
    candidates.push_back(height);
  }

  Expr getGreatest(const Shape &candidates) {
    return candidates.size() == 1 ? candidates[0] : getLevel(candidates);
  }

  /// The layers of a model repeat, and so do its levels.
  Expr getLevel(Shape candidates) {
    llvm::sort(candidates, ExprOrder());
    auto [known, isNew] = levelNumbers.try_emplace(candidates, offsets.levels.size());
    if (isNew)
      offsets.levels.push_back(candidates);
    return Expr(Atom(Atom::Symbol, known->second + 1, "level"));
  }

  struct ShapeHash {
    size_t operator()(const Shape &shape) const { return hash_value(shape); }
  };

  Offsets &offsets;
  Offsets::Measures measures;
  llvm::DenseMap<Value, Expr> ends;
  llvm::DenseMap<mlir::Type, Expr> sizes;
  std::unordered_map<Shape, unsigned, ShapeHash> levelNumbers;
};

} // namespace

Offsets findOffsets(FuncOp function) {
  Offsets offsets;
  for (const auto &[size, buffers] : divideIntoArenas(function)) {
    Offsets::Measures measures = Stacker(offsets).run(buffers);
    offsets.arenas[size] = std::move(measures);
  }
  return offsets;
}

std::optional<unsigned> getLevelNumber(const Atom &symbol) {
  return symbol.id > 0 ? std::optional(symbol.id - 1) : std::nullopt;
}

} // namespace tenon
