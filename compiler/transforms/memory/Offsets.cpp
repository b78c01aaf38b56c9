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
  Offsets run(FuncOp function) {
    SmallVector<BufferOp> buffers = getIntermediates(function);
    for (BufferOp buffer : buffers) {
      Shape candidates{int64_t(buffer.getOffset().value_or(0))};
      for (Value below : buffer.getAbove())
        addCandidate(candidates, ends.at(below));
      Expr start = offsets.starts[buffer] = getGreatest(candidates);
      Expr end = start + getSize(buffer);
      ends[buffer] = isShort(end) ? end : getLevel({end});
    }
    Shape candidates{0};
    for (BufferOp buffer : buffers)
      if (llvm::none_of(buffer->getUsers(), llvm::IsaPred<BufferOp>))
        addCandidate(candidates, ends.at(buffer));
    offsets.size = getGreatest(candidates);
    return std::move(offsets);
  }

private:
  Expr getSize(BufferOp buffer) {
    auto [known, isNew] = sizes.try_emplace(buffer.getType());
    if (!isNew)
      return known->second;
    Expr size = max(getAllocatedSize(buffer), 0);
    if (!size.isConstant())
      offsets.dynamicSizes.push_back(size);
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

  Offsets offsets;
  llvm::DenseMap<Value, Expr> ends;
  llvm::DenseMap<mlir::Type, Expr> sizes;
  std::unordered_map<Shape, unsigned, ShapeHash> levelNumbers;
};

} // namespace

Offsets findOffsets(FuncOp function) { return Stacker().run(function); }

std::optional<unsigned> getLevelNumber(const Atom &symbol) {
  return symbol.id > 0 ? std::optional(symbol.id - 1) : std::nullopt;
}

} // namespace tenon
