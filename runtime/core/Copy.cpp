// A strided copy as loops around two-dimensional tiles. A tile's columns are the axis on which the
// destination is closest to contiguous, and its rows the one on which the source is, so that a
// transpose uses whole cache lines on both sides.
#include "runtime/core/Copy.h"

#include "runtime/core/Launch.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace tenon::runtime {
namespace {

/// An extent, and the bytes that one step moves in the source and in the destination.
struct Loop {
  int64_t extent = 1;
  int64_t from = 0;
  int64_t to = 0;
};

struct Tile {
  const char *from;
  char *to;
  Loop rows;
  Loop columns;
  int64_t itemSize; ///< The bytes that are contiguous on both sides.
};

template <int Size>
void moveExactly(char *to, const char *from, int64_t) {
  memcpy(to, from, Size);
}

/// Two moves that overlap cover any size from `Half` to twice that, without a call.
template <int Half>
void moveInHalves(char *to, const char *from, int64_t size) {
  memcpy(to, from, Half);
  memcpy(to + size - Half, from + size - Half, Half);
}

void moveAny(char *to, const char *from, int64_t size) { memcpy(to, from, size); }

/// Short rows would spend their time on entering and leaving the inner loop.
[[gnu::noinline]] void lengthenRows(Tile &tile) {
  if (tile.columns.extent < 8 && tile.rows.extent > tile.columns.extent)
    std::swap(tile.rows, tile.columns);
}

template <auto Move>
void copyTile(Tile &tile) {
  lengthenRows(tile);
  auto [firstFrom, firstTo, rows, columns, itemSize] = tile;
  for (int64_t row = 0; row < rows.extent; ++row) {
    const char *from = firstFrom + row * rows.from;
    char *to = firstTo + row * rows.to;
    for (int64_t column = 0; column < columns.extent; ++column)
      Move(to + column * columns.to, from + column * columns.from, itemSize);
  }
}

using Words = uint32_t __attribute__((vector_size(16)));

void transposeFourByFour(const char *from, int64_t fromStride, char *to, int64_t toStride) {
  auto load = [&](int line) {
    Words words;
    memcpy(&words, from + line * fromStride, sizeof(words));
    return words;
  };
  auto store = [&](int line, Words words) { memcpy(to + line * toStride, &words, sizeof(words)); };
  Words low01 = __builtin_shufflevector(load(0), load(1), 0, 4, 1, 5);
  Words low23 = __builtin_shufflevector(load(2), load(3), 0, 4, 1, 5);
  Words high01 = __builtin_shufflevector(load(0), load(1), 2, 6, 3, 7);
  Words high23 = __builtin_shufflevector(load(2), load(3), 2, 6, 3, 7);
  store(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
  store(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
  store(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
  store(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

/// The commonest case, a plain transpose of four-byte elements, goes through vector registers.
void copyWordTile(Tile &given) {
  const Tile tile = given; // which the stores below cannot change
  if (tile.rows.from != 4 || tile.columns.to != 4 || tile.rows.extent < 4 ||
      tile.columns.extent < 4) {
    copyTile<moveExactly<4>>(given);
    return;
  }
  // The last block of a row or column moves back to fit, and copies some elements again.
  for (int64_t nextRow = 0; nextRow < tile.rows.extent; nextRow += 4) {
    int64_t row = std::min(nextRow, tile.rows.extent - 4);
    for (int64_t nextColumn = 0; nextColumn < tile.columns.extent; nextColumn += 4) {
      int64_t column = std::min(nextColumn, tile.columns.extent - 4);
      transposeFourByFour(tile.from + row * 4 + column * tile.columns.from, tile.columns.from,
                          tile.to + row * tile.rows.to + column * 4, tile.rows.to);
    }
  }
}

using TileCopier = void (*)(Tile &);

TileCopier chooseCopier(int64_t itemSize) {
  switch (itemSize) {
  case 1:
    return copyTile<moveExactly<1>>;
  case 2:
    return copyTile<moveExactly<2>>;
  case 3:
    return copyTile<moveExactly<3>>;
  case 4:
    return copyWordTile;
  case 8:
    return copyTile<moveExactly<8>>;
  default:
    break;
  }
  if (itemSize < 8)
    return copyTile<moveInHalves<4>>;
  if (itemSize < 16)
    return copyTile<moveInHalves<8>>;
  return itemSize <= 32 ? copyTile<moveInHalves<16>> : copyTile<moveAny>;
}

class Copy {
public:
  Copy(const Layout &view, char *dense, bool packing)
      : whole{packing ? view.origin : dense,
              packing ? dense : view.origin,
              {},
              {},
              view.elementSize} {
    int64_t size = view.elementSize;
    for (int32_t axis = view.rank - 1; axis >= 0; --axis) {
      auto [extent, stride] = view.axes[axis];
      if (stride == size && size == whole.itemSize)
        whole.itemSize *= extent;
      else
        loops[loopCount++] = packing ? Loop{extent, stride, size} : Loop{extent, size, stride};
      size *= extent;
    }
    cost = size / whole.itemSize * (1 + whole.itemSize / 8);
    whole.columns = takeTightest(&Loop::to);
    whole.rows = takeTightest(&Loop::from);
    cutIntoTiles();
  }

  void run(const tenon_executor &executor) {
    tenon_kernel kernel = [](void *copy, int32_t part, int32_t parts) {
      static_cast<const Copy *>(copy)->runShare(part, parts);
    };
    launch(executor, kernel, this, tileCount > 1 ? cost : 0);
  }

private:
  /// Removes the loop with the shortest step on one side. A step of 0 gains nothing from a tile.
  Loop takeTightest(int64_t Loop::*side) {
    if (loopCount == 0)
      return {};
    auto distance = [&](const Loop &loop) { return loop.*side ? std::abs(loop.*side) : INT64_MAX; };
    Loop *tightest = std::min_element(loops, loops + loopCount, [&](const Loop &a, const Loop &b) {
      return distance(a) < distance(b);
    });
    Loop taken = *tightest;
    std::copy(tightest + 1, loops + loopCount--, tightest);
    return taken;
  }

  /// Makes the two innermost loops step over the tiles.
  void cutIntoTiles() {
    constexpr int64_t tileBytes = 8192, transposedColumns = 32;
    const Loop &rows = whole.rows, &columns = whole.columns;
    int64_t items = std::max<int64_t>(tileBytes / whole.itemSize, 1);
    bool transposes = rows.from != 0 && std::abs(rows.from) < std::abs(columns.from);
    tileColumns = transposes ? std::max(transposedColumns, items / rows.extent) : items;
    tileColumns = std::min(tileColumns, columns.extent);
    tileRows = std::clamp<int64_t>(items / tileColumns, 1, rows.extent);

    auto overTiles = [](const Loop &loop, int64_t step) {
      return Loop{(loop.extent + step - 1) / step, loop.from * step, loop.to * step};
    };
    std::copy_backward(loops, loops + loopCount, loops + loopCount + 2);
    loops[0] = overTiles(columns, tileColumns);
    loops[1] = overTiles(rows, tileRows);
    loopCount += 2;
    for (int32_t depth = 0; depth < loopCount; ++depth)
      tileCount *= loops[depth].extent;
  }

  void runShare(int32_t part, int32_t parts) const {
    int64_t share = (tileCount + parts - 1) / parts;
    int64_t first = share * part, last = std::min(first + share, tileCount);
    int64_t indices[TENON_MAX_RANK] = {};
    for (int64_t depth = 0, rest = first; depth < loopCount; ++depth) {
      indices[depth] = rest % loops[depth].extent;
      rest /= loops[depth].extent;
    }
    TileCopier copier = chooseCopier(whole.itemSize);
    for (int64_t number = first; number < last; ++number) {
      Tile tile = whole;
      tile.columns.extent = std::min(tileColumns, whole.columns.extent - indices[0] * tileColumns);
      tile.rows.extent = std::min(tileRows, whole.rows.extent - indices[1] * tileRows);
      for (int32_t depth = 0; depth < loopCount; ++depth) {
        tile.from += indices[depth] * loops[depth].from;
        tile.to += indices[depth] * loops[depth].to;
      }
      copier(tile);
      for (int32_t depth = 0; depth < loopCount && ++indices[depth] == loops[depth].extent; ++depth)
        indices[depth] = 0;
    }
  }

  Tile whole;                 ///< The two tiled axes at their full extents.
  Loop loops[TENON_MAX_RANK]; ///< Innermost first.
  int32_t loopCount = 0;
  int64_t tileRows = 1;
  int64_t tileColumns = 1;
  int64_t tileCount = 1;
  int64_t cost = 0;
};

} // namespace

void pack(const Layout &from, void *to, const tenon_executor &executor) {
  Copy(from, static_cast<char *>(to), /*packing=*/true).run(executor);
}

void unpack(const void *from, const Layout &to, const tenon_executor &executor) {
  Copy(to, static_cast<char *>(const_cast<void *>(from)), /*packing=*/false).run(executor);
}

} // namespace tenon::runtime
