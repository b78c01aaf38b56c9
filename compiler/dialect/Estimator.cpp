// Looks up the usual values of symbols, and guesses those that the user has not given.
#include "compiler/dialect/Estimator.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/Twins.h"

#include <set>

namespace tenon {
namespace {

/// What strides must leave of a picture or a recording, and the rows that fill a block of tiles.
constexpr int64_t leastPositions = 48;
/// Over a minute of sound, and a large picture.
constexpr int64_t maxGuessedPositions = 1 << 20;

bool looksLikeBatch(StringRef symbol, size_t axis, size_t rank) {
  if (symbol.contains_insensitive("batch"))
    return true;
  return axis == 0 && rank > 1 &&
         llvm::none_of(ArrayRef<StringRef>{"seq", "len", "time", "frame", "token"},
                       [&](StringRef word) { return symbol.contains_insensitive(word); });
}

class Guesser {
public:
  explicit Guesser(FuncOp model) : model(model) {
    auto given = getOutermost(model)->getAttrOfType<mlir::DictionaryAttr>(typicalAttribute);
    auto limits = model->getAttrOfType<mlir::DictionaryAttr>(limitsAttribute);
    if (given)
      for (mlir::NamedAttribute entry : given)
        values[entry.getName().str()] = cast<mlir::IntegerAttr>(entry.getValue()).getInt();
    for (Value input : model.getArguments())
      for (auto [axis, extent] : llvm::enumerate(shapeOf(input))) {
        std::string symbol = extent.getSymbol().str();
        if (symbol.empty() || values.contains(symbol))
          continue;
        if (StringRef origin =
                findOrigin(symbol, [&](StringRef other) { return values.contains(other.str()); });
            origin != symbol) {
          values[symbol] = values[origin.str()];
          for (auto *guessed : {&batches, &lengths})
            if (guessed->contains(origin.str()))
              guessed->insert(symbol);
          continue;
        }
        auto limit = limits ? limits.getAs<mlir::IntegerAttr>(symbol) : nullptr;
        bool isBatch = !limit && looksLikeBatch(symbol, axis, rankOf(input));
        values[symbol] = limit     ? std::min(limit.getInt() / 2, Estimator::defaultExtent)
                         : isBatch ? 1
                                   : Estimator::defaultExtent;
        if (!limit)
          (isBatch ? batches : lengths).insert(symbol);
      }
  }

  void run() {
    if (values.empty())
      return;
    updateNamedExtents();
    std::set<Expr, ExprOrder> positions;
    Operation *largest = nullptr;
    model.walk([&](Reducing op) {
      if (isa<ConvOp, PoolOp>(op))
        positions.insert(multiplyLengths(shapeOf(op->getResult(0))));
    });
    for (const Expr &count : positions)
      grow(count, lengths, isStreaming() ? 1 : leastPositions);
    double most = 0;
    model.walk([&](Product op) {
      double work = double(evaluate(elementCountOf(op->getResult(0)))) *
                    double(evaluate(product(getReductionExtents(op))));
      if (work > most)
        std::tie(largest, most) = std::pair(op.getOperation(), work);
    });
    if (largest)
      grow(product(shapeOf(largest->getResult(0)).drop_back()), batches, leastPositions);

    if (!largest)
      for (const std::string &batch : batches)
        values[batch] = Estimator::defaultExtent;
    updateNamedExtents();
    mlir::Builder builder(model);
    SmallVector<mlir::NamedAttribute> entries;
    for (const auto &[symbol, value] : values)
      entries.emplace_back(symbol, builder.getI64IntegerAttr(value));
    getOutermost(model)->setAttr(typicalAttribute, builder.getDictionaryAttr(entries));
  }

private:
  int64_t evaluate(const Expr &expr) const {
    auto lookup = [&](const Atom &atom) {
      auto found = values.find(atom.name);
      return Expr(found == values.end() ? Estimator::defaultExtent : found->second);
    };
    return expr.substitute(lookup).getConstantTerm();
  }

  void updateNamedExtents() {
    for (NamedExtentAttr extent : getNamedExtents(model))
      values[extent.getName().str()] = evaluate(extent.getValue());
  }

  static std::set<std::string> findAmong(const Expr &expr, const std::set<std::string> &symbols) {
    std::set<std::string> found;
    expr.walk([&](const Atom &atom) {
      if (symbols.contains(atom.name))
        found.insert(atom.name);
    });
    return found;
  }

  /// A model that hands a state of fixed length from call to call gets its signal in short pieces.
  bool isStreaming() {
    return llvm::any_of(model.getArguments(), [&](Value input) {
      return rankOf(input) > 1 && multiplyLengths(shapeOf(input)) == 1 &&
             llvm::is_contained(model.getResultTypes(), input.getType());
    });
  }

  Expr multiplyLengths(ShapeRef shape) const {
    Expr count = 1;
    for (const Expr &extent : shape)
      if (!findAmong(extent, lengths).empty())
        count *= max(extent, 0);
    return count;
  }

  /// Doubles the `symbols` of `count` until it is large enough, if that ever happens.
  void grow(const Expr &count, const std::set<std::string> &symbols, int64_t least) {
    std::set<std::string> own = findAmong(count, symbols);
    if (own.empty() || evaluate(count) >= least)
      return;
    std::map<std::string, int64_t> before = values;
    for (double volume = 1; volume <= maxGuessedPositions;) {
      if (evaluate(count) >= least)
        return;
      volume = 1;
      for (const std::string &symbol : own)
        volume *= double(values[symbol] *= 2);
    }
    values = before;
  }

  FuncOp model;
  std::map<std::string, int64_t> values;
  /// Those that are still open.
  std::set<std::string> batches, lengths;
};

} // namespace

Estimator::Estimator(Operation *op)
    : typical(getOutermost(op)->getAttrOfType<mlir::DictionaryAttr>(typicalAttribute)) {}

int64_t Estimator::operator()(const Expr &expr) const {
  auto lookup = [&](const Atom &atom) -> Expr {
    if (atom.kind != Atom::Symbol)
      return 0;
    auto value = typical && atom.id == 0 ? typical.getAs<mlir::IntegerAttr>(atom.name) : nullptr;
    return value ? value.getInt() : defaultExtent;
  };
  return expr.substitute(lookup).getConstantTerm();
}

void setTypical(Operation *op, StringRef symbol, int64_t value) {
  Operation *module = getOutermost(op);
  mlir::NamedAttrList entries(module->getAttrOfType<mlir::DictionaryAttr>(typicalAttribute));
  entries.set(symbol, mlir::Builder(op).getI64IntegerAttr(value));
  module->setAttr(typicalAttribute, entries.getDictionary(op->getContext()));
}

void guessTypicalDims(FuncOp model) { Guesser(model).run(); }

} // namespace tenon
