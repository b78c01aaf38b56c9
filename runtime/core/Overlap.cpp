// Decides overlap by asking whether a sum of strides, each taken a bounded number of times, can
// cover a distance. That is a knapsack problem, but the strides of real views nest, which leaves
// the search one or two choices for each.
#include "runtime/core/Overlap.h"

#include <algorithm>
#include <cstdlib>

namespace tenon::runtime {
namespace {

int64_t greatestCommonDivisor(int64_t first, int64_t second) {
  while (second) {
    first %= second;
    std::swap(first, second);
  }
  return first;
}

/// The values of `x0 * stride0 + x1 * stride1 + ...`, each x from 0 to its limit.
class StrideSum {
public:
  /// A sum up to `slack` short of a target counts. `span` is the size of the memory in question.
  StrideSum(int64_t slack, uintptr_t span)
      : slack(slack), stepsLeft(static_cast<int64_t>(span) + (1 << 16)) {}

  void add(int64_t stride, int64_t limit) {
    if (stride == 0 || limit == 0)
      return;
    int32_t place = 0;
    while (place < count && terms[place].stride > stride)
      ++place;
    if (place == count || terms[place].stride != stride) {
      std::copy_backward(terms + place, terms + count, terms + count + 1);
      terms[place] = {stride, 0, 0, 0};
      ++count;
    }
    terms[place].limit += limit;
  }

  bool reaches(int64_t target) {
    for (int32_t index = count - 1; index >= 0; --index) {
      Term &term = terms[index];
      term.reach = term.stride * term.limit + terms[index + 1].reach;
      term.divisor = greatestCommonDivisor(term.stride, terms[index + 1].divisor);
    }
    return target >= 0 && search(0, target);
  }

private:
  struct Term {
    int64_t stride;
    int64_t limit;
    int64_t reach;   ///< The largest sum of this term and the later ones.
    int64_t divisor; ///< Divides every such sum.
  };

  bool search(int32_t index, int64_t target) {
    if (index == count)
      return target <= slack;
    if (--stepsLeft < 0)
      return true;
    const Term &term = terms[index];
    if (target % term.divisor > slack)
      return false;
    int64_t reachOfRest = terms[index + 1].reach + slack;
    for (int64_t times = std::min(term.limit, target / term.stride);
         times >= 0 && target - times * term.stride <= reachOfRest; --times)
      if (search(index + 1, target - times * term.stride))
        return true;
    return false;
  }

  Term terms[2 * TENON_MAX_RANK + 1] = {}; ///< By falling stride, and then a zero term.
  int32_t count = 0;
  int64_t slack;
  int64_t stepsLeft;
};

} // namespace

// Walk up from the lowest byte of one view and down from the highest byte of the other. They share
// a byte if the two walks together can cover the distance between those ends.
bool overlap(const Layout &first, const Layout &second) {
  Span up = first.span(), down = second.span();
  if (!up.meets(down))
    return false;
  StrideSum sum(first.elementSize + second.elementSize - 2,
                std::max(up.end, down.end) - std::min(up.begin, down.begin));
  for (const Layout *layout : {&first, &second})
    for (int32_t axis = 0; axis < layout->rank; ++axis)
      sum.add(std::abs(layout->axes[axis].stride), layout->axes[axis].extent - 1);
  return sum.reaches(static_cast<int64_t>(down.end - 1 - up.begin));
}

// Two indices of one element differ first on some axis, by 1 or more, and on each later axis by
// anything from -limit to limit. Shifting those ranges to start at 0 gives the target.
bool overlapsItself(const Layout &layout) {
  Span span = layout.span();
  for (int32_t leading = 0; leading < layout.rank; ++leading) {
    StrideSum sum(0, span.end - span.begin);
    int64_t target = -std::abs(layout.axes[leading].stride);
    sum.add(-target, layout.axes[leading].extent - 2);
    for (int32_t axis = leading + 1; axis < layout.rank; ++axis) {
      int64_t stride = std::abs(layout.axes[axis].stride), limit = layout.axes[axis].extent - 1;
      sum.add(stride, 2 * limit);
      target += stride * limit;
    }
    if (sum.reaches(target))
      return true;
  }
  return false;
}

} // namespace tenon::runtime
