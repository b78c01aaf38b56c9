// Widens a copy of the objective to f64, nudges its arguments, and compares slopes with gradients.
#include "compiler/autodiff/FiniteDifferences.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/reference/Surrogates.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/xxhash.h"

#include <cfloat>
#include <cmath>

namespace tenon {
namespace {

using Tensors = SmallVector<HostTensor>;

constexpr double step = 0x1p-23, steepSlope = 1e4;
/// What the evaluator spends on an op of any size, in multiply-adds.
constexpr double opOverhead = 300;
/// A gradient that should cancel to zero keeps rounding errors in proportion to the other ones.
constexpr double cancellationShare = 1e-2;

double getTolerance(ElementType type) {
  switch (getRealType(type)) {
  case ElementType::BF16:
    return 1e-1;
  case ElementType::F16:
    return 2e-2;
  case ElementType::F32:
    return 1e-3;
  default:
    return 1e-6;
  }
}

ElementType widen(ElementType type) {
  return isComplex(type) ? ElementType::Complex128 : isFloat(type) ? ElementType::F64 : type;
}

/// The same bytes as a vector of real numbers.
HostTensor getReals(const HostTensor &tensor) {
  ElementType type = tensor.getElementType();
  return {getRealType(type), tensor.getElementCount() * (isComplex(type) ? 2 : 1), tensor.getData(),
          nullptr};
}

/// A float or complex tensor gets bytes of its own.
HostTensor widen(const HostTensor &tensor) {
  if (!isFloat(getRealType(tensor.getElementType())))
    return tensor;
  HostTensor wide(widen(tensor.getElementType()), tensor.getShape()), reals = getReals(tensor);
  for (int64_t position : llvm::seq(reals.getElementCount()))
    wide.getMutableData<double>()[position] = reals.getDouble(position);
  return wide;
}

/// Gives the tolerance for the types that the function had.
double widen(FuncOp function) {
  double tolerance = 0;
  auto widenAll = [&](ValueRange values) {
    for (Value value : values) {
      tolerance = std::max(tolerance, getTolerance(elementTypeOf(value)));
      value.setType(typeOf(value).withElementType(widen(elementTypeOf(value))));
    }
  };
  function.walk([&](Operation *op) {
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      mlir::OpBuilder detached(op->getContext());
      mlir::OwningOpRef wide(createConstant(detached, op->getLoc(), widen(getTensor(constant))));
      constant.setValueAttr(wide->getValue());
    }
    widenAll(op->getResults());
    for (mlir::Region &region : op->getRegions())
      widenAll(region.getArguments());
  });
  return tolerance;
}

/// A C function has only the types that it declares, so it gets casts around it. Gives the relative
/// spacing of the coarsest of those floats, or 0.
double restoreExterns(FuncOp wide, FuncOp original) {
  SmallVector<ExternOp> calls, declarations;
  wide.walk([&](ExternOp call) { calls.push_back(call); });
  original.walk([&](ExternOp call) { declarations.push_back(call); });
  double spacing = 0;
  auto note = [&](ElementType type) {
    spacing = std::max(spacing, type == ElementType::BF16  ? 0x1p-7
                                : type == ElementType::F16 ? 0x1p-10
                                : type == ElementType::F32 ? 0x1p-23
                                                           : 0);
    return type;
  };
  for (auto [call, declared] : llvm::zip_equal(calls, declarations)) {
    mlir::OpBuilder builder(call);
    GraphBuilder graph(builder, call.getLoc());
    for (auto [operand, narrow] : llvm::zip_equal(call->getOpOperands(), declared.getOperands()))
      operand.set(graph.convert(operand.get(), note(elementTypeOf(narrow))));
    builder.setInsertionPointAfter(call);
    for (auto [result, narrow] : llvm::zip_equal(call.getResults(), declared.getResults())) {
      result.setType(narrow.getType());
      Value widened = graph.convert(result, widen(note(elementTypeOf(narrow))));
      if (widened != result)
        result.replaceAllUsesExcept(widened, widened.getDefiningOp());
    }
  }
  return spacing;
}

double estimateWork(FuncOp function) {
  constexpr int64_t assumedExtent = 16;
  double work = 0;
  function.walk([&](Operation *op) {
    double own = opOverhead;
    for (Value result : op->getResults())
      own += double(typeOf(result).getElementCount().evaluateAt(assumedExtent)) *
             (isContraction(op) ? double(product(getReductionExtents(op)).evaluateAt(assumedExtent))
                                : 4);
    for (auto loop = op->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>())
      own *=
          double(loop.hasCount() ? loop.getTripCount().evaluateAt(assumedExtent) : assumedExtent);
    work += own;
  });
  return work;
}

uint64_t scramble(int64_t number) {
  return llvm::xxh3_64bits(ArrayRef(reinterpret_cast<const uint8_t *>(&number), sizeof number));
}

double getSign(int64_t position) { return scramble(position) & 1 ? 1 : -1; }

/// Around a point at which its operands are x0 and y0, a surrogate counts as x0 + y - y0. One in a
/// loop has such a point for each iteration.
class Anchors {
public:
  llvm::Expected<Tensors> record(FuncOp function, ArrayRef<HostTensor> inputs) {
    return evaluate(function, inputs, [&](MapOp map, ArrayRef<HostTensor> operands) {
      anchors[map.getLoc()].push_back({operands[0], operands[1]});
      return operands[0];
    });
  }

  /// Gives nothing if other surrogates run than at the recorded point, or on other shapes.
  llvm::Expected<std::optional<Tensors>> follow(FuncOp function, ArrayRef<HostTensor> inputs) {
    llvm::DenseMap<Location, size_t> turns;
    bool isAstray = false;
    llvm::Expected<Tensors> outputs =
        evaluate(function, inputs, [&](MapOp map, ArrayRef<HostTensor> operands) {
          ArrayRef<Anchor> list = anchors[map.getLoc()];
          size_t turn = turns[map.getLoc()]++;
          isAstray |= turn >= list.size() || list[turn].x.getShape() != operands[0].getShape() ||
                      list[turn].x.getElementType() != operands[0].getElementType();
          return isAstray ? operands[0] : list[turn].move(operands[1]);
        });
    if (!outputs)
      return outputs.takeError();
    for (const auto &[location, list] : anchors)
      isAstray |= turns.lookup(location) != list.size();
    return isAstray ? std::nullopt : std::optional(*outputs);
  }

private:
  struct Anchor {
    HostTensor x, y;

    HostTensor move(const HostTensor &movedY) const {
      HostTensor result = widen(x);
      for (int64_t at : llvm::seq(getReals(x).getElementCount()))
        // What is not finite has no slope, and must not spoil x.
        if (double rise = movedY.getData<double>()[at] - y.getData<double>()[at];
            std::isfinite(rise) && rise != 0)
          result.getMutableData<double>()[at] += rise;
      return result;
    }
  };

  /// In the order in which they ran. The ops of a composite are new in each evaluation, so an op
  /// goes by its location.
  llvm::DenseMap<Location, std::vector<Anchor>> anchors;
};

/// Evaluates the weighted sum of the outputs, relative to its value at the given inputs. The
/// difference is taken of each element, so that those that do not move add no rounding error.
class Landscape {
public:
  struct Rise {
    double height = 0, noise = 0;
  };

  Landscape(FuncOp function, const Gradient &layout, ArrayRef<HostTensor> narrowInputs,
            ArrayRef<HostTensor> cotangents, double complexScale, double spacing)
      : function(function), layout(layout), cotangents(cotangents), complexScale(complexScale),
        spacing(spacing) {
    for (const HostTensor &input : narrowInputs)
      inputs.push_back(widen(input));
  }

  llvm::Error start() {
    if (llvm::Error error = anchors.record(function, inputs).moveInto(base))
      return error;
    for (auto [source, cotangent] : llvm::zip_equal(layout.sources, cotangents))
      if (base[source].getShape() != cotangent.getShape())
        return makeError("the shape of \"{0}\" rests on how floats round, and is another in f64; "
                         "check the gradient at other inputs",
                         getResultName(function, source));
    return llvm::Error::success();
  }

  /// After moving one real number of an argument, or with `position` -1 all of them.
  llvm::Expected<Rise> climb(int32_t argument, int64_t position, double distance) {
    Tensors moved = inputs;
    moved[argument] = widen(inputs[argument]);
    auto *reals = moved[argument].getMutableData<double>();
    if (position >= 0)
      reals[position] += distance;
    else
      for (int64_t each : llvm::seq(getReals(moved[argument]).getElementCount()))
        reals[each] += distance * getSign(each);
    std::optional<Tensors> outputs;
    if (llvm::Error error = anchors.follow(function, moved).moveInto(outputs))
      return error;
    if (!outputs)
      return Rise{.height = NAN};

    Rise rise;
    double squares = 0;
    for (auto [source, cotangent] : llvm::zip_equal(layout.sources, cotangents)) {
      // There is no slope where a size changes.
      if ((*outputs)[source].getShape() != cotangent.getShape())
        return Rise{.height = NAN};
      HostTensor weights = getReals(cotangent);
      double scale = isComplex(cotangent.getElementType()) ? complexScale : 1;
      for (int64_t at : llvm::seq(weights.getElementCount())) {
        double weight = weights.getDouble(at) * scale, before = base[source].getData<double>()[at];
        if (double after = (*outputs)[source].getData<double>()[at]; after != before) {
          rise.height += weight * (after - before);
          rise.noise += std::abs(weight) * (std::abs(before) + 1) * 16 * DBL_EPSILON;
          squares += std::pow(weight * (std::abs(before) + 1), 2);
        }
      }
    }
    if (spacing > 0)
      rise.noise += 4 * spacing * std::sqrt(squares);
    return rise;
  }

  /// Whether a steep rise is a step of the function, which is as high over half the distance.
  bool isJump(int32_t argument, int64_t position, double distance, double height) {
    if (std::abs(height) < steepSlope * distance)
      return false;
    std::optional<Rise> half = llvm::expectedToOptional(climb(argument, position, distance / 2));
    return half && std::abs(half->height) > 0.75 * std::abs(height);
  }

private:
  FuncOp function;
  const Gradient &layout;
  ArrayRef<HostTensor> cotangents;
  double complexScale;
  double spacing; ///< see `restoreExterns`
  Tensors inputs, base;
  Anchors anchors;
};

/// The greatest finite magnitude.
double getLargest(const HostTensor &tensor) {
  HostTensor reals = getReals(tensor);
  double largest = 0;
  for (int64_t position : llvm::seq(reals.getElementCount()))
    if (double value = reals.getDouble(position); std::isfinite(value))
      largest = std::max(largest, std::abs(value));
  return largest;
}

} // namespace

llvm::Expected<FiniteDifferences> FiniteDifferences::measure(const Objective &objective,
                                                             ArrayRef<HostTensor> inputs,
                                                             ArrayRef<HostTensor> cotangents,
                                                             double budget) {
  FiniteDifferences result;
  mlir::OwningOpRef function(objective.function.get().clone());
  result.tolerance = widen(*function);
  double spacing = restoreExterns(*function, objective.function.get());
  double complexScale = objective.layout.usesTorchScale ? 1 : 2;
  const Gradient &layout = objective.layout;
  Landscape landscape(*function, layout, inputs, cotangents, complexScale, spacing);
  if (llvm::Error error = landscape.start())
    return error;

  auto affordable = int64_t(budget / (2 * estimateWork(*function) * double(layout.targets.size())));
  for (int32_t target : layout.targets) {
    int64_t count = getReals(inputs[target]).getElementCount();
    SmallVector<int64_t> positions;
    if (count > affordable)
      positions.push_back(-1);
    for (int64_t probe : llvm::seq(std::min(count, affordable)))
      positions.push_back(count > affordable ? int64_t(scramble(probe) % count) : probe);

    double distance =
        std::max(step, std::sqrt(spacing)) * std::max(getLargest(inputs[target]), 1.0);
    double unit = distance * (isComplex(inputs[target].getElementType()) ? complexScale : 1);
    std::vector<Slope> &slopes = result.slopes.emplace_back();
    for (int64_t position : positions) {
      Landscape::Rise left, right;
      if (llvm::Error error = landscape.climb(target, position, -distance).moveInto(left))
        return error;
      if (llvm::Error error = landscape.climb(target, position, distance).moveInto(right))
        return error;
      if (std::isfinite(left.height) && std::isfinite(right.height) &&
          !landscape.isJump(target, position, distance, right.height))
        slopes.push_back({position, std::min(-left.height, right.height) / unit,
                          std::max(-left.height, right.height) / unit,
                          std::max(left.noise, right.noise) / unit});
    }
  }
  return result;
}

SmallVector<FiniteDifferences::Verdict>
FiniteDifferences::compare(ArrayRef<HostTensor> gradients) const {
  double largestOfAll = 0;
  for (const HostTensor &gradient : gradients)
    largestOfAll = std::max(largestOfAll, getLargest(gradient));

  SmallVector<Verdict> verdicts;
  for (auto [gradient, measured] : llvm::zip_equal(gradients, slopes)) {
    HostTensor reals = getReals(gradient);
    double largest = getLargest(gradient), along = 0, squares = 0;
    for (int64_t position : llvm::seq(reals.getElementCount())) {
      along += reals.getDouble(position) * getSign(position);
      squares += std::pow(reals.getDouble(position), 2);
    }
    double floor = largestOfAll * cancellationShare, worstRatio = 1, largestError = 0;
    Verdict &verdict = verdicts.emplace_back(Verdict{true, ""});
    for (const Slope &slope : measured) {
      bool isElement = slope.position >= 0;
      double have = isElement ? reals.getDouble(slope.position) : along;
      // Errors of random sign grow with the root of their number.
      double scale = isElement ? largest + floor
                               : std::sqrt(squares) + floor * std::sqrt(reals.getElementCount());
      double allowed = tolerance * scale + slope.noise + DBL_MIN;
      double error = std::max({slope.lowest - have, have - slope.highest, 0.0});
      double ratio = std::isfinite(have) ? error / allowed : HUGE_VAL;
      largestError = std::max(largestError, error);
      if (ratio <= worstRatio)
        continue;
      worstRatio = ratio;
      verdict = {false, isElement ? "number " + std::to_string(slope.position)
                                  : std::string("its slope in a random direction")};
      llvm::raw_string_ostream(verdict.summary)
          << llvm::format(" is %.9g but should be %.9g (allowed error %.3g)", have,
                          (slope.lowest + slope.highest) / 2, allowed);
    }
    if (verdict.matches)
      llvm::raw_string_ostream(verdict.summary)
          << llvm::format("largest error %.3g in %zu slopes, in values up to %.3g", largestError,
                          measured.size(), largest);
  }
  return verdicts;
}

} // namespace tenon
