// Seeded random graphs, dense in the patterns that the passes look for, keep their results.
#include "test/unit/rewrites/Differential.h"

#include <numeric>

using namespace tenon;
using namespace tenon::test;
using enum Function;

namespace {

class RandomGraph : public TestGraph {
public:
  explicit RandomGraph(unsigned seed) : random(seed) {
    Value x = input(ElementType::F32, {seed % 3 == 0 ? Expr::symbol("n") : pick(2) + 1, 4, 3, 4});
    made.push_back(x);
    for (int step = 0; step < 10; ++step) {
      x = pick(4) == 0 ? made[pick(std::ssize(made))] : made.back();
      Value next = step == seed % 4 ? convolve(x)
                   : pick(12) == 0  ? addNested(x, pick(2))
                                    : addOp(x);
      if (!takeError() && rankOf(next) > 0 && rankOf(next) < 7 &&
          typeOf(next).getElementCount().evaluateAt(6) < 3000)
        made.push_back(next);
    }
    finish({made.back(), made[pick(std::ssize(made))]});
  }

private:
  int64_t pick(int64_t count) { return int64_t(random() % count); }

  Value weights(ShapeRef shape) {
    auto extents = llvm::map_to_vector(shape, [](auto &e) { return e.getConstant().value_or(1); });
    return constant(makeRandomTensor(ElementType::F32, extents, random));
  }

  /// Something that broadcasts to the shape of `x`.
  Value partner(Value x) {
    if (pick(4) == 0)
      return scalar(ElementType::F32, std::array{0.0, 1.0, -1.0, 0.5, 3.0}[pick(5)]);
    for (Value other : made)
      if (shapeOf(other) == shapeOf(x) && pick(3) == 0)
        return other;
    Shape shape(shapeOf(x));
    int64_t kept = pick(2) ? 1 : rankOf(x) - 1;
    for (int64_t axis : llvm::seq(rankOf(x)))
      shape[axis] = axis == kept || pick(6) == 0 ? shape[axis] : 1;
    return weights(shape);
  }

  Value convolve(Value x) {
    if (rankOf(x) < 3)
      return x;
    SmallVector<int64_t> ones(rankOf(x) - 2, 1);
    Shape filter = toShape(ones);
    filter[0] = 1 + pick(2);
    filter.append({extent(x, 1), std::array{1, 4, 6}[pick(3)]});
    return moveAxis(conv(moveAxis(x, 1, -1), weights(filter), ones, ones, 1), -1, 1);
  }

  Value regroup(Value x, int64_t axis) {
    Shape shape(shapeOf(x));
    if (pick(2) && axis + 1 < rankOf(x)) {
      shape[axis + 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      int64_t factor = std::gcd(shape[axis].getConstant().value_or(1), 1 + pick(4));
      shape[axis] = floorDiv(shape[axis], factor);
      shape.insert(shape.begin() + axis + pick(2), factor);
    }
    return reshape(x, shape);
  }

  Value cut(Value x, int64_t axis) {
    Expr length = extent(x, axis), start = min(pick(3), length);
    if (pick(3) == 0)
      return sliceAxis(x, axis, length - 1 - start, ceilDiv(length - start, 2), -2);
    return sliceAxis(x, axis, start, max(length - start - pick(2), 0));
  }

  /// A few ops in a region, which later ops cannot refer to.
  Value addNested(Value x, bool isLoop) {
    auto update = [&](Value state) {
      Value next = addOp(pick(2) ? state : x);
      if (takeError() || typeOf(next) != typeOf(state))
        next = add(state, map(Tanh, {add(x, partner(x))}));
      return SmallVector<Value>{next, mul(next, partner(x))};
    };
    if (isLoop)
      return loop(pick(3), {x, x}, [&](const Expr &step, ValueRange carried) {
        return update(add(carried[pick(2)], convert(dim(step), ElementType::F32)));
      })[pick(2)];
    Value condition = pick(2) ? flag : scalar(ElementType::Bool, double(pick(2)));
    return ifElse(
        condition, [&] { return update(x); },
        [&] { return SmallVector<Value>{x, update(x)[1]}; })[pick(2)];
  }

  Value addOp(Value x) {
    int64_t rank = rankOf(x), axis = pick(rank);
    switch (pick(20)) {
    case 0:
      return convolve(x);
    case 1:
      return matmul(x, weights({extent(x, -1), 1 + pick(4)}));
    case 2:
    case 3:
      return regroup(x, axis);
    case 4:
      return moveAxis(x, axis, pick(rank));
    case 5:
      return cut(x, axis);
    case 6:
      return cut(concat({x, map(Tanh, {x}), cut(x, axis)}, axis), pick(2) ? axis : pick(rank));
    case 7: {
      Expr length = extent(x, axis), first = floorDiv(length, 2);
      SmallVector<Value> parts = split(x, axis, {first, length - first});
      return concat({parts[pick(2)], parts[1], parts[0]}, axis);
    }
    case 8: {
      Shape low(rank, 0), high(rank, 0);
      low[axis] = pick(2), high[pick(rank)] = pick(3);
      return pad(x, scalar(ElementType::F32, double(pick(2))), low, high);
    }
    case 9: {
      SmallVector<int64_t> window(rank, 1), strides = window, dilations = window;
      window[axis] = 2, strides[pick(rank)] = 2;
      return pool(pick(2) ? Max : Add, x, window, strides, dilations);
    }
    case 10:
      return pick(2) ? softmax(x, axis, pick(2)) : normalize(x, axis, 0.5, pick(2));
    case 11:
      return mul(x, map(Sigmoid, {reduce(Add, x, axis)}));
    case 12: {
      // Only indices in range: a gather whose result is not needed need not be checked.
      int64_t length = extent(x, axis).getConstant().value_or(0), count = 1 + pick(3);
      Shape indices;
      while (length > 0 && std::ssize(indices) < count)
        indices.push_back(pick(2 * length) - length);
      return take(x, dims(indices, count), axis);
    }
    case 13: {
      x = unsqueeze(x, axis);
      Shape shape(shapeOf(x));
      shape[axis] = 2;
      return broadcast(x, shape);
    }
    case 14:
      return div(x, add(map(Abs, {partner(x)}), 0.5));
    default: {
      Function function = std::array{Add, Add, Sub, Mul, Mul, Max}[pick(6)];
      return pick(4) ? map(function, {x, partner(x)}) : map(function, {partner(x), x});
    }
    }
  }

  std::mt19937 random;
  SmallVector<Value> made;
  Value flag = input(ElementType::Bool, {});
};

} // namespace

TEST_CASE("Random graphs compute the same after each pass") {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    INFO("seed " << seed);
    RandomGraph graph(seed);
    checkPassesKeepResults(*graph.module, /*withSpecials=*/false);
  }
}
