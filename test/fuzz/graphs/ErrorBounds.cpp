// The rules that bound the error of each op but a map.
#include "test/fuzz/graphs/ErrorBounds.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/WinogradMatrices.h"
#include "compiler/reference/Kernels.h"

namespace tenon::fuzz {

Number getNumber(const HostTensor &tensor, int64_t position) {
  if (tensor.getElementType() == ElementType::Complex64)
    return tensor.getData<std::complex<float>>()[position];
  if (tensor.getElementType() == ElementType::Complex128)
    return tensor.getData<Number>()[position];
  return tensor.getDouble(position);
}

namespace {

struct Format {
  double roundoff, underflow, safeLimit;
};

Format getFormat(ElementType type) {
  switch (getRealType(type)) {
  case ElementType::F16:
    return {0x1p-10, 0x1p-23, 3e4};
  case ElementType::BF16:
    return {0x1p-7, 1e-36, 1e30};
  case ElementType::F32:
    return {0x1p-22, 1e-36, 1e30};
  case ElementType::F64:
    return {0x1p-50, 1e-290, 1e290};
  default:
    return {0, 0, INFINITY};
  }
}

} // namespace

double getRoundoff(ElementType type) { return getFormat(type).roundoff; }
double getUnderflow(ElementType type) { return getFormat(type).underflow; }
double getSafeLimit(ElementType type) { return getFormat(type).safeLimit; }

HostTensor evaluateAs(Operation *op, ElementType type, ArrayRef<HostTensor> operands,
                      const DimValues &dims, std::optional<Function> function) {
  mlir::OwningOpRef<Operation *> copy = op->clone();
  copy->getResult(0).setType(typeOf(op->getResult(0)).withElementType(type));
  if (function)
    copy->setAttr("function", FunctionAttr::get(op->getContext(), *function));
  return llvm::cantFail(evaluateOp(*copy, operands, dims)).front();
}

namespace {

/// A function of an element's magnitude and radius.
using Measure = llvm::function_ref<double(double, double)>;

HostTensor tabulate(Axes shape, llvm::function_ref<double(int64_t)> compute) {
  HostTensor tensor(ElementType::F64, shape);
  for (int64_t at : llvm::seq(tensor.getElementCount())) {
    double value = compute(at);
    tensor.getMutableData<double>()[at] = std::isnan(value) ? unknown : value;
  }
  return tensor;
}

HostTensor measure(const Bounded &operand, Measure compute) {
  return tabulate(operand.value.getShape(), [&](int64_t at) {
    return compute(getMagnitude(getNumber(operand.value, at)),
                   operand.radius.getData<double>()[at]);
  });
}

/// Each element becomes the largest of those that may share a patch of Winograd's method with it.
HostTensor spreadOverPatches(HostTensor image, Axes strides) {
  SmallVector<int64_t> steps = reference::getRowMajorStrides(image.getShape());
  for (auto [spatialAxis, stride] : llvm::enumerate(strides)) {
    int64_t extent = image.getShape()[spatialAxis + 1], step = steps[spatialAxis + 1];
    int64_t reach = maxWinogradPatch * stride - 1;
    image = tabulate(image.getShape(), [&, values = image.getData<double>()](int64_t at) {
      int64_t position = at / step % extent;
      double largest = 0;
      for (int64_t move = -std::min(reach, position); move <= reach && position + move < extent;
           ++move)
        largest = std::max(largest, values[at + move * step]);
      return largest;
    });
  }
  return image;
}

/// The rules for one op that has been evaluated.
struct Rules {
  Operation *op;
  ArrayRef<Bounded> operands;
  const HostTensor &result;
  const DimValues &dims;
  Liberties liberties;
  ElementType type = result.getElementType();
  /// Those that are not indices come first.
  size_t dataCount = isa<GatherOp>(op) ? 1 : isa<ScatterOp>(op) ? 2 : operands.size();

  HostTensor bound() {
    if (operands.empty() || result.getElementCount() == 0)
      return {ElementType::F64, result.getShape()};
    if (auto map = dyn_cast<MapOp>(op))
      return boundMap(map, operands, result, dims);
    if (isContraction(op))
      return boundContraction();
    if (isa<Normalization>(op))
      return boundNormalization();
    if (!op->hasAttr("function") && llvm::all_of(operands, isExact))
      return {ElementType::F64, result.getShape()};
    HostTensor radius;
    if (auto function = op->getAttrOfType<FunctionAttr>("function"))
      radius = boundReduction(function.getValue());
    else
      radius = apply(std::nullopt, [](double, double radius) { return radius; });
    return tabulate(result.getShape(),
                    [&, isLost = isa<ScatterOp>(op) &&
                                 !llvm::all_of(operands.drop_front(2), isExact)](int64_t at) {
                      double sum = isLost ? unknown : radius.getDouble(at);
                      if (isa<GatherOp>(op))
                        for (const Bounded &index : operands.drop_front())
                          sum += index.radius.getDouble(at);
                      return sum;
                    });
  }

  /// The op itself, on a measure of its data.
  HostTensor apply(std::optional<Function> function, Measure compute) {
    Tensors inputs;
    for (auto [position, operand] : llvm::enumerate(operands))
      inputs.push_back(position < dataCount ? measure(operand, compute) : operand.value);
    return evaluateAs(op, ElementType::F64, inputs, dims, function);
  }

  double finish(double radius, double size) const {
    return size > getSafeLimit(type) ? unknown : radius + getUnderflow(type);
  }

  HostTensor boundReduction(Function function) {
    using enum Function;
    HostTensor worst = apply(Max, [](double, double radius) { return radius; });
    if (function == Min || function == Max || type < ElementType::F16)
      return tabulate(result.getShape(),
                      [&](int64_t at) { return std::max(worst.getDouble(at), 0.0); });
    HostTensor count = apply(Add, [](double, double) { return 1; });
    // A scatter stores after each update.
    auto getRelative = [&](int64_t at) {
      return getRoundoff(type) +
             count.getDouble(at) * getRoundoff(isa<ScatterOp>(op) ? type : getComputeType(type));
    };
    if (function == Add) {
      HostTensor radius = apply(Add, [](double, double radius) { return radius; });
      HostTensor size =
          apply(Add, [](double x, double radius) { return std::isfinite(x) ? x + radius : 0; });
      return tabulate(result.getShape(), [&](int64_t at) {
        return finish(radius.getDouble(at) + getRelative(at) * size.getDouble(at),
                      size.getDouble(at));
      });
    }
    HostTensor low = apply(Mul, [](double x, double) { return x; });
    HostTensor high = apply(Mul, [](double x, double radius) { return x + radius; });
    HostTensor peak = apply(Mul, [](double x, double radius) { return std::max(x + radius, 1.0); });
    return tabulate(result.getShape(), [&](int64_t at) {
      return finish(high.getDouble(at) * (1 + 2 * getRelative(at)) - low.getDouble(at) +
                        peak.getDouble(at) * count.getDouble(at) * getUnderflow(type),
                    peak.getDouble(at));
    });
  }

  bool mayUseWinograd() const {
    auto conv = dyn_cast<ConvOp>(op);
    return liberties.usesWinograd && conv && getRealType(type) == ElementType::F32 &&
           conv.getGroups() == 1 &&
           llvm::all_of(conv.getDilations(), [](int64_t dilation) { return dilation == 1; });
  }

  HostTensor boundContraction() {
    auto contract = [&](Measure left, Measure right) {
      return evaluateAs(op, ElementType::F64,
                        {measure(operands[0], left), measure(operands[1], right)}, dims);
    };
    auto reach = [](double x, double radius) { return x + radius; };
    auto slack = [](double, double radius) { return radius; };
    HostTensor size = contract(reach, reach), zeros(ElementType::F64, result.getShape());
    if (mayUseWinograd()) {
      // An element's error follows the size of its whole patch, up to a multiple of its window's.
      auto one = [](double, double) { return 1.0; };
      HostTensor energy =
          contract([](double x, double radius) { return std::pow(x + radius, 2); }, one);
      HostTensor weights = contract(one, reach);
      HostTensor patches =
          spreadOverPatches(measure(operands[0], reach), cast<ConvOp>(op).getStrides());
      size = evaluateAs(op, ElementType::F64, {patches, measure(operands[1], reach)}, dims);
      size = tabulate(result.getShape(), [&](int64_t at) {
        return std::fmin(size.getDouble(at),
                         std::sqrt(maxPatchEnergy * energy.getDouble(at)) * weights.getDouble(at));
      });
    }
    HostTensor left = isExact(operands[0]) ? zeros : contract(slack, reach);
    HostTensor right = isExact(operands[1]) ? zeros : contract(reach, slack);
    auto depth = double(valueOf(product(getReductionExtents(op)), dims));
    // A factor that follows may be folded into the weights, which rounds them.
    double relative = getRoundoff(type) + (depth + 2) * getRoundoff(getComputeType(type));
    if (liberties.usesBf16 && getRealType(type) == ElementType::F32)
      relative += getRoundoff(ElementType::BF16);
    return tabulate(result.getShape(), [&](int64_t at) {
      return finish(left.getDouble(at) + right.getDouble(at) + relative * size.getDouble(at),
                    size.getDouble(at));
    });
  }

  HostTensor boundNormalization() {
    const Bounded &input = operands[0];
    auto groups = reference::Groups::alongAxes(result.getShape(), getReducedAxes(op));
    auto count = double(groups.members.size());
    double roundoff = getRoundoff(getComputeType(type)), summed = (count + 8) * roundoff;
    HostTensor radius(ElementType::F64, result.getShape());
    for (int64_t start : groups.starts) {
      double slack = 0, largest = 0, mean = 0, squares = 0;
      for (int64_t member : groups.members) {
        double x = input.value.getDouble(start + member);
        // A mask leaves an element out.
        if (isa<SoftmaxOp>(op) && x == -INFINITY &&
            input.radius.getDouble(start + member) != unknown)
          continue;
        slack =
            std::max(slack, std::abs(x) < 1e15 ? input.radius.getDouble(start + member) : unknown);
        largest = std::max(largest, std::abs(x));
        mean += x / count;
      }
      // The error is `absolute + relative * |result|`.
      double absolute = 0, relative = summed;
      if (auto normalize = dyn_cast<NormalizeOp>(op)) {
        for (int64_t member : groups.members)
          squares += std::pow(
              input.value.getDouble(start + member) - (normalize.getCentered() ? mean : 0), 2);
        absolute = 2 * (2 * slack + summed * largest) /
                   std::sqrt(squares / count + normalize.getEpsilon().convertToDouble());
        relative += absolute;
      } else {
        double shift = 4 * (slack + roundoff * largest) + summed;
        (cast<SoftmaxOp>(op).getLog() ? absolute : relative) += shift;
      }
      for (int64_t member : groups.members) {
        double size = std::abs(result.getDouble(start + member));
        radius.set(start + member,
                   absolute + relative < 0.3
                       ? finish(absolute + (relative + getRoundoff(type)) * size, size)
                       : unknown);
      }
    }
    return radius;
  }
};

} // namespace

bool isExact(const Bounded &operand) {
  return llvm::all_of(ArrayRef(operand.radius.getData<double>(), operand.radius.getElementCount()),
                      [](double radius) { return radius == 0; });
}

HostTensor boundOp(Operation *op, ArrayRef<Bounded> operands, const HostTensor &result,
                   const DimValues &dims, Liberties liberties) {
  return Rules{op, operands, result, dims, liberties}.bound();
}

} // namespace tenon::fuzz
