// DequantizePacked: the block formats of GGUF files, each a row that says where its fields lie.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/SmallTypes.h"

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

constexpr int64_t float8e4m3fn = 17, float4e2m1 = 23;

/// Reads the fields of all blocks at once. Every result is [blocks, count], in i32 or f32.
class Blocks {
public:
  Blocks(GraphBuilder &graph, Value all, int64_t length) : graph(graph), all(all), length(length) {}

  Value bytes(int64_t offset, int64_t count, ElementType type = U8) {
    return graph.convert(graph.convert(graph.sliceAxis(all, 1, offset, count), type), I32);
  }
  Value number(int64_t offset, ElementType type = F16) {
    Value word = bytes(offset, 1);
    for (int64_t byte : llvm::seq<int64_t>(1, getByteSize(type)))
      word = join(word, bytes(offset + byte, 1), 8 * byte);
    return widen(graph, graph.bitCast(graph.convert(word, type == F16 ? U16 : U32), type));
  }
  /// `count` codes of `bits` each. A run of bytes gives all its lowest codes, then all the next.
  Value codes(int64_t offset, int64_t count, int64_t bits, int64_t run) {
    int64_t size = count * bits / 8;
    Value runs = reshapeAxes(graph, bytes(offset, size), 1, 1, {size / run, 1, run});
    Value shifts =
        graph.mul(graph.convert(positionsAlong(graph, 8 / bits, 2, 4), I32), double(bits));
    return mergeAxes(graph, field(runs, shifts, bits), 1, 3);
  }
  Value field(Value x, GraphBuilder::Operand shift, int64_t bits) {
    return graph.map(And, {graph.map(Shr, {x, shift}), double((1 << bits) - 1)});
  }
  Value join(Value low, Value high, int64_t shift) {
    return graph.map(Or, {low, graph.map(Shl, {high, double(shift)})});
  }
  /// A value for each equal part of a block, as one for each element.
  Value spread(Value parts) {
    return repeat(graph, parts, 1, floorDiv(length, graph.extent(parts, 1)));
  }
  /// (codes - zero) times the scales of their parts.
  Value scale(Value scales, Value codes, double zero = 0) {
    return graph.mul(spread(scales), zero == 0 ? codes : graph.sub(codes, zero));
  }

  GraphBuilder &graph;

private:
  Value all;
  int64_t length;
};

/// The 32 codes of the older formats. The fifth bits, if there are any, come first.
Value readCodes(Blocks &blocks, int64_t offset, bool hasFifthBits) {
  if (!hasFifthBits)
    return blocks.codes(offset, 32, 4, 16);
  return blocks.join(blocks.codes(offset + 4, 32, 4, 16), blocks.codes(offset, 32, 1, 1), 4);
}

template <int bits>
Value decodeSymmetric(Blocks &blocks) {
  return blocks.scale(blocks.number(0), readCodes(blocks, 2, bits == 5), 1 << (bits - 1));
}

template <int bits>
Value decodeAffine(Blocks &blocks) {
  return blocks.graph.add(blocks.scale(blocks.number(0), readCodes(blocks, 4, bits == 5)),
                          blocks.number(2));
}

template <int64_t offset, int64_t count, ElementType scaleType>
Value decodeBytes(Blocks &blocks) {
  return blocks.scale(blocks.number(0, scaleType), blocks.bytes(offset, count, I8));
}

/// Codes times their parts' scales, less their parts' offsets. Those are multiples of the two
/// numbers at `offset`.
Value applyParts(Blocks &blocks, int64_t offset, Value codes, Value scales, Value offsets) {
  GraphBuilder &graph = blocks.graph;
  return graph.sub(blocks.scale(graph.mul(blocks.number(offset), scales), codes),
                   blocks.spread(graph.mul(blocks.number(offset + 2), offsets)));
}

Value decodeQ2K(Blocks &blocks) {
  Value both = blocks.bytes(0, 16);
  return applyParts(blocks, 80, blocks.codes(16, 256, 2, 32), blocks.field(both, 0, 4),
                    blocks.field(both, 4, 4));
}

/// The scales of parts in six bits, four of them in `low` and two in `high`, around 32.
Value scaleParts(Blocks &blocks, Value factor, Value low, Value high) {
  return blocks.graph.mul(factor, blocks.graph.sub(blocks.join(low, high, 4), 32));
}

Value decodeQ3K(Blocks &blocks) {
  Value scales = scaleParts(blocks, blocks.number(108), blocks.codes(96, 16, 4, 8),
                            blocks.codes(104, 16, 2, 4));
  return blocks.scale(scales,
                      blocks.join(blocks.codes(32, 256, 2, 32), blocks.codes(0, 256, 1, 32), 2), 4);
}

template <int bits>
Value decodeQ4KOrQ5K(Blocks &blocks) {
  // Four bytes hold four numbers of six bits, and the top of four more, whose rest is at byte 12.
  auto readSixBits = [&](int64_t offset, int shift) {
    Value first = blocks.bytes(offset, 4), rest = blocks.field(blocks.bytes(12, 4), shift, 4);
    return blocks.graph.concat(
        {blocks.field(first, 0, 6), blocks.join(rest, blocks.field(first, 6, 2), 4)}, 1);
  };
  Value codes = blocks.codes(bits == 5 ? 48 : 16, 256, 4, 32);
  if (bits == 5)
    codes = blocks.join(codes, blocks.codes(16, 256, 1, 32), 4);
  return applyParts(blocks, 0, codes, readSixBits(4, 0), readSixBits(8, 4));
}

Value decodeQ6K(Blocks &blocks) {
  return blocks.scale(blocks.graph.mul(blocks.number(208), blocks.bytes(192, 16, I8)),
                      blocks.join(blocks.codes(0, 256, 4, 64), blocks.codes(128, 256, 2, 32), 4),
                      32);
}

Value lookUpLevels(GraphBuilder &graph, Value codes) {
  constexpr float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                              1,    13,   25,  38,  53,  69,  89,  113};
  return graph.take(graph.constant(HostTensor::from<float>(F32, std::ssize(levels), levels)), codes,
                    0);
}

Value decodeIq4Nl(Blocks &blocks) {
  return blocks.scale(blocks.number(0), lookUpLevels(blocks.graph, readCodes(blocks, 2, false)));
}

Value decodeIq4Xs(Blocks &blocks) {
  Value scales =
      scaleParts(blocks, blocks.number(0), blocks.codes(4, 8, 4, 1), blocks.codes(2, 8, 2, 1));
  return blocks.scale(scales, lookUpLevels(blocks.graph, blocks.codes(8, 256, 4, 16)));
}

/// A byte is a fraction of 256, whose digits in base 3 are the codes.
Value decodeTq1(Blocks &blocks) {
  GraphBuilder &graph = blocks.graph;
  SmallVector<Value> digits;
  for (auto [offset, run, count] : {std::tuple(0, 32, 5), {32, 16, 5}, {48, 4, 4}})
    for (int digit = 0, power = 1; digit < count; ++digit, power *= 3) {
      Value fraction = blocks.field(graph.mul(blocks.bytes(offset, run), power), 0, 8);
      digits.push_back(graph.map(Shr, {graph.mul(fraction, 3), 8}));
    }
  return blocks.scale(blocks.number(52), graph.concat(digits, 1), 1);
}

Value decodeTq2(Blocks &blocks) {
  return blocks.scale(blocks.number(64), blocks.codes(0, 256, 2, 32), 1);
}

Value decodeQ1(Blocks &blocks) {
  return blocks.scale(blocks.number(0), blocks.graph.mul(blocks.codes(2, 128, 1, 1), 2), 1);
}

Value decodeQ2(Blocks &blocks) {
  return blocks.scale(blocks.number(0), blocks.codes(2, 64, 2, 1), 1);
}

Value decodeSmall(GraphBuilder &graph, Value codes, int64_t dataType) {
  return fromBytes(graph, codes, findSmallType(dataType)).tensor;
}

/// Unlike in float8e8m0, the highest exponent is a number, which only half of fits an f32.
Value decodeMxFp4(Blocks &blocks) {
  GraphBuilder &graph = blocks.graph;
  Value exponent = blocks.bytes(0, 1);
  Value half = graph.select(graph.map(Lt, {exponent, 2}), graph.map(Shl, {1 << 21, exponent}),
                            graph.map(Shl, {graph.sub(exponent, 1), 23}));
  Value numbers = decodeSmall(graph, blocks.codes(1, 32, 4, 16), float4e2m1);
  return blocks.scale(graph.bitCast(half, F32), graph.add(numbers, numbers));
}

/// A scale has no sign. Its NaN counts as 0, and with the sign's bit as the number that it would
/// be.
Value decodeNvFp4(Blocks &blocks) {
  GraphBuilder &graph = blocks.graph;
  Value codes = blocks.bytes(0, 4), rest = blocks.field(codes, 0, 7);
  Value special = graph.select(graph.map(Eq, {codes, rest}), graph.scalar(F32, 0), 480);
  Value scales =
      graph.select(graph.map(Eq, {rest, 127}), special, decodeSmall(graph, rest, float8e4m3fn));
  return blocks.scale(scales, decodeSmall(graph, blocks.codes(4, 64, 4, 8), float4e2m1));
}

struct Format {
  StringRef name;
  int64_t elements, bytes;
  Value (*decode)(Blocks &);
};

// clang-format off
const Format formats[] = {
    {"gguf:q1_0",   128, 18,  decodeQ1},
    {"gguf:q2_0",   64,  18,  decodeQ2},
    {"gguf:q4_0",   32,  18,  decodeSymmetric<4>},
    {"gguf:q4_1",   32,  20,  decodeAffine<4>},
    {"gguf:q5_0",   32,  22,  decodeSymmetric<5>},
    {"gguf:q5_1",   32,  24,  decodeAffine<5>},
    {"gguf:q8_0",   32,  34,  decodeBytes<2, 32, F16>},
    {"gguf:q8_1",   32,  36,  decodeBytes<4, 32, F16>},
    {"gguf:q2_k",   256, 84,  decodeQ2K},
    {"gguf:q3_k",   256, 110, decodeQ3K},
    {"gguf:q4_k",   256, 144, decodeQ4KOrQ5K<4>},
    {"gguf:q5_k",   256, 176, decodeQ4KOrQ5K<5>},
    {"gguf:q6_k",   256, 210, decodeQ6K},
    {"gguf:q8_k",   256, 292, decodeBytes<4, 256, F32>},
    {"gguf:iq4_nl", 32,  18,  decodeIq4Nl},
    {"gguf:iq4_xs", 256, 136, decodeIq4Xs},
    {"gguf:tq1_0",  256, 54,  decodeTq1},
    {"gguf:tq2_0",  256, 66,  decodeTq2},
    {"gguf:mxfp4",  32,  17,  decodeMxFp4},
    {"gguf:nvfp4",  64,  36,  decodeNvFp4},
};
// clang-format on

Results importDequantizePacked(GraphBuilder &graph, Node &node) {
  Value x = node.input(0, 1);
  node.getString("format"); // has no default
  const Format &format = *std::ranges::find(
      formats,
      node.getChoice("format",
                     llvm::map_to_vector(formats, [](const Format &row) { return row.name; })),
      &Format::name);
  SmallVector<int64_t> shape = node.getInts("shape");
  ElementType type = node.getElementType("output_dtype", F32);
  if (elementTypeOf(x) != U8 || !isFloat(type))
    return graph.fail("it turns u8 into floats, not {0} into {1}", getName(elementTypeOf(x)),
                      getName(type));
  if (shape.empty() || !countBytes(F32, shape) || shape.back() % format.elements != 0)
    return graph.fail("the shape {0} must be that of a tensor whose rows are whole blocks of {1}",
                      toString(toShape(shape)), format.elements);
  int64_t count = countElements(shape) / format.elements;
  graph.unify(graph.extent(x, 0), count * format.bytes,
              "it is given {0} bytes, but the shape takes {1}");
  if (graph.hasFailed())
    return x;
  Blocks blocks(graph, graph.reshape(x, {count, format.bytes}), format.elements);
  return graph.convert(graph.reshape(format.decode(blocks), toShape(shape)), type);
}

const Operator operators[] = {
    {"DequantizePacked", since(29), 1, importDequantizePacked,
     "Every format but those of `iq1`, `iq2` and `iq3`, which have codebooks."}};

} // namespace

const Family packedBlockFamily{"Packed blocks", operators};

} // namespace tenon::onnx
