// Borders around a tensor, of a value or of its own elements.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// As `GraphBuilder::pad`, for amounts that may be data.
Value padWithValue(GraphBuilder &graph, Value input, Value fill, ShapeRef low, ShapeRef high);

/// What lies to the left of abcd.
enum class Border : uint8_t {
  Edge,      ///< aaa
  Reflect,   ///< dcb
  Symmetric, ///< cba
  Wrap,      ///< bcd
};
/// Pads one axis with the input's own elements. Negative amounts crop first.
Value padWithBorder(GraphBuilder &graph, Value input, int64_t axis, Expr low, Expr high,
                    Border border);
/// The same, with amounts for each axis.
Value padWithBorders(GraphBuilder &graph, Value input, ShapeRef low, ShapeRef high, Border border);

} // namespace tenon
