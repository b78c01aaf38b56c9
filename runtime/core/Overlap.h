// Whether strided views share a byte. The answer is exact, so views that merely interleave do not.
// Strides so tangled that deciding would cost far more than copying the views count as overlap.
#ifndef TENON_RUNTIME_CORE_OVERLAP_H
#define TENON_RUNTIME_CORE_OVERLAP_H

#include "runtime/core/Layout.h"

namespace tenon::runtime {

bool overlap(const Layout &first, const Layout &second);

/// Whether two different indices reach the same element.
bool overlapsItself(const Layout &layout);

} // namespace tenon::runtime

#endif
