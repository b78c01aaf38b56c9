// Shaders as WGSL, which has only 32-bit scalars. Narrower integers are held in the low bits of a
// u32 and wider ones in a vec2u. Memory is arrays of words, whatever the tensors' types.
#include "compiler/codegen/gpu/Printer.h"

#include "compiler/codegen/gpu/ShaderOps.h"
#include "compiler/codegen/gpu/WgslLibrary.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <map>

namespace tenon::gpu {
namespace {

namespace arith = mlir::arith;

// clang-format off
constexpr Spelling spellings[] = {
    {"arith.select", "select($2, $1, $0)"},
    {"math.absf", "abs($0)"},          {"math.roundeven", "round($0)"},
    {"shader.barrier", "workgroupBarrier()"},
    {"shader.fault", "report($0, $1, $2)"},
};

/// Where no operand or result has 64 bits.
constexpr Spelling conversions[] = {
    {"arith.uitofp", "f32(%0)"},       {"arith.sitofp", "f32(#0)"},
    {"arith.fptoui", "u32($0)"},       {"arith.fptosi", "u32(i32($0))"},
};

constexpr Spelling boolSpellings[] = {
    {"arith.andi", "$0 & $1"},         {"arith.ori", "$0 | $1"},      {"arith.xori", "$0 != $1"},
};

/// Other ops on 64 bits call the library's function of their name.
constexpr Spelling wideSpellings[] = {
    {"arith.andi", "$0 & $1"},         {"arith.ori", "$0 | $1"},      {"arith.xori", "$0 ^ $1"},
    {"arith.extui", "vec2u(%0, 0u)"},  {"arith.extsi", "extsi64(#0)"},
};

/// A double is held as its bits. `%N` and `#N` are integers of 64 bits here.
constexpr Spelling doubleSpellings[] = {
    {"arith.addf", "add_f64($0, $1)"},       {"arith.subf", "add_f64($0, negate_f64($1))"},
    {"arith.mulf", "multiply_f64($0, $1)"},  {"arith.divf", "divide_f64($0, $1)"},
    {"arith.negf", "negate_f64($0)"},        {"math.absf", "abs_f64($0)"},
    {"math.fma", "add_f64(multiply_f64($0, $1), $2)"},
    {"math.copysign", "abs_f64($0) | ($1 ^ abs_f64($1))"},
    {"math.floor", "floor_f64($0)"},         {"math.ceil", "negate_f64(floor_f64(negate_f64($0)))"},
    {"math.trunc", "trunc_f64($0)"},         {"math.roundeven", "roundeven_f64($0)"},
    {"arith.extf", "widen_to_f64($0)"},      {"arith.truncf", "narrow_f64($0)"},
    {"arith.uitofp", "pack_f64(0u, 0i, %0)"}, {"arith.sitofp", "signed_to_f64(#0)"},
    {"arith.fptoui", "whole_of($0)"},        {"arith.fptosi", "signed_of($0)"},
    {"arith.bitcast", "$0"},
};

/// By arith::CmpIPredicate.
constexpr StringRef wideComparisons[] = {
    "all($0 == $1)", "any($0 != $1)",
    "slt64($0, $1)", "!slt64($1, $0)", "slt64($1, $0)", "!slt64($0, $1)",
    "ult64($0, $1)", "!ult64($1, $0)", "ult64($1, $0)", "!ult64($0, $1)",
};
// clang-format on

constexpr int64_t wordBytes = 4;

StringRef getTypeName(mlir::Type type) {
  return type.isF32()                         ? "f32"
         : type.isInteger(1)                  ? "bool"
         : type.getIntOrFloatBitWidth() == 64 ? "vec2u"
                                              : "u32";
}

class WgslPrinter : public Printer {
  //===--- Memory ---===//

  /// How a memory is declared. A write to part of a vector may write all of it, so its elements are
  /// no larger than the smallest store, and atomic if that is less than a word or a raise.
  struct Array {
    int64_t largestAccess = wordBytes, smallestStore = INT64_MAX;

    bool isAtomic() const { return smallestStore < wordBytes; }
    int64_t getWords() const {
      return std::max<int64_t>(std::min(largestAccess, smallestStore) / wordBytes, 1);
    }
    std::string getType() const {
      return isAtomic()       ? "atomic<u32>"
             : getWords() > 1 ? llvm::formatv("vec{0}u", getWords()).str()
                              : "u32";
    }
  };

  void printHead(const Shader &shader, ArrayRef<Access> accesses) override {
    arrays.clear();
    for (const Access &access : accesses) {
      Array &array = arrays[access.memory];
      array.largestAccess = std::max(array.largestAccess, access.getBytes());
      if (access.isStore)
        array.smallestStore = std::min(array.smallestStore, access.isRaise ? 0 : access.getBytes());
    }
    std::string fields;
    for (size_t number : llvm::seq(shader.parameterCount))
      fields += llvm::formatv(", p{0}: i32", number).str();
    line("struct Parameters {{ group_count: i32, tag: i32{0} }", fields);
    size_t count = shader.isMutable.size();
    for (auto [number, isMutable] : llvm::enumerate(shader.isMutable))
      line("@group(0) @binding({0}) var<storage, {1}> b{0}: array<{2}>;", number,
           isMutable ? "read_write" : "read", arrays[int64_t(number)].getType());
    line("@group(0) @binding({0}) var<uniform> parameters: Parameters;", count);
    if (shader.canFault)
      line("@group(0) @binding({0}) var<storage, read_write> fault: array<atomic<i32>>;",
           count + 1);
    if (const Array &tile = arrays[sharedMemory]; shader.sharedBytes)
      line("var<workgroup> tile: array<{0}, {1}>;", tile.getType(),
           shader.sharedBytes / wordBytes / tile.getWords());
    line("@compute @workgroup_size({0})", shader.threads);
    line("fn {0}(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,",
         shader.function.get().getName());
    line("    @builtin(local_invocation_index) thread_number: u32) {{");
    line("  let group_number = id.y * grid.x + id.x;");
    line("  if (group_number >= u32(parameters.group_count)) {{ return; }");
    for (size_t number : llvm::seq(shader.parameterCount))
      line("  let p{0} = parameters.p{0};", number);
  }

  void printTail() override { text += getWgslFunctions(text); }

  /// The words of an access, as its values hold them.
  SmallVector<std::string> pack(const Access &access) {
    SmallVector<std::string> words;
    unsigned width = getWidth(access.values[0]);
    for (auto [lane, value] : llvm::enumerate(access.values)) {
      if (width == 64)
        words.append({get(value) + ".x", get(value) + ".y"});
      else if (value.getType().isF32())
        words.push_back("bitcast<u32>(" + get(value) + ")");
      else if (size_t shift = lane * width % 32)
        words.back() += llvm::formatv(" | ({0} << {1}u)", get(value), shift).str();
      else
        words.push_back(get(value));
    }
    return words;
  }

  void unpack(const Access &access, ArrayRef<std::string> words) {
    unsigned width = getWidth(access.values[0]);
    for (auto [lane, value] : llvm::enumerate(access.values)) {
      const std::string &word = words[lane * width / 32];
      if (value.use_empty())
        continue;
      if (width == 64)
        define(value, "vec2u(" + word + ", " + words[2 * lane + 1] + ")");
      else if (width == 32)
        define(value, value.getType().isF32() ? "bitcast<f32>(" + word + ")" : word);
      else
        define(value,
               llvm::formatv("extractBits({0}, {1}u, {2}u)", word, lane * width % 32, width));
    }
  }

  std::string let(const std::string &value) {
    std::string name = createName();
    line("let {0} = {1};", name, value);
    return name;
  }

  void printAccess(const Access &access) override {
    const Array &array = arrays[access.memory];
    std::string name = access.memory == sharedMemory ? "tile" : "b" + std::to_string(access.memory);
    std::string index = get(access.index);
    if (access.displacement)
      index = let(llvm::formatv(
          "{0} + {1}u", access.index.getDefiningOp<arith::ConstantOp>() ? let(index) : index,
          uint32_t(access.displacement)));
    int64_t bytes = access.getBytes(), elementBytes = array.getWords() * wordBytes;
    auto read = [&](const std::string &place) {
      return let(array.isAtomic() ? "atomicLoad(&" + place + ")" : place);
    };
    if (bytes < elementBytes)
      return printPartialAccess(access, name, index, read);

    SmallVector<std::string> words = access.isStore ? pack(access) : SmallVector<std::string>();
    int64_t parts = bytes / elementBytes, length = array.getWords();
    for (int64_t part : llvm::seq(parts)) {
      std::string place =
          parts == 1 ? llvm::formatv("{0}[{1}]", name, index).str()
                     : llvm::formatv("{0}[{1} * {2}u + {3}u]", name, index, parts, part).str();
      if (!access.isStore) {
        std::string element = read(place);
        for (int64_t word : llvm::seq(length))
          words.push_back(length == 1 ? element : element + "." + "xyzw"[word]);
      } else if (array.isAtomic()) {
        line("atomic{0}(&{1}, {2});", access.isRaise ? "Max" : "Store", place, words[part]);
      } else {
        line("{0} = {1}({2});", place, array.getType(),
             llvm::join(ArrayRef(words).slice(part * length, length), ", "));
      }
    }
    if (!access.isStore)
      unpack(access, words);
  }

  /// An access to less than an element of its array.
  void printPartialAccess(const Access &access, const std::string &name, const std::string &index,
                          llvm::function_ref<std::string(const std::string &)> read) {
    int64_t bytes = access.getBytes(), length = arrays[access.memory].getWords();
    std::string place = llvm::formatv("{0}[{1} / {2}u]", name, index, length * wordBytes / bytes);
    std::string start =
        let(llvm::formatv("{0} % {1}u * {2}u", index, length * wordBytes / bytes, bytes));
    if (access.isStore) {
      // Neighbours in the word may be written at the same time, and neither step disturbs them.
      line("atomicAnd(&{0}, ~({1}u << ({2} * 8u)));", place, llvm::maxUIntN(8 * bytes), start);
      line("atomicOr(&{0}, ({1}) << ({2} * 8u));", place, pack(access)[0], start);
      return;
    }
    SmallVector<std::string> words;
    for (int64_t word : llvm::seq(llvm::divideCeilSigned(bytes, wordBytes)))
      words.push_back(read(
          length == 1 ? place : llvm::formatv("{0}[{1} / 4u + {2}u]", place, start, word).str()));
    if (bytes < wordBytes)
      words[0] = let(llvm::formatv("{0} >> ({1} % 4u * 8u)", words[0], start));
    unpack(access, words);
  }

  //===--- Scalars ---===//

  std::string declare(StringRef name, mlir::Type type, bool isVariable) override {
    return isVariable ? ("var " + name + ": " + getTypeName(type)).str() : ("let " + name).str();
  }

  std::string spellLiteral(mlir::Type type, const llvm::APInt &bits) override {
    uint64_t value = bits.getZExtValue();
    if (type.isInteger(1))
      return value ? "true" : "false";
    if (bits.getBitWidth() == 64)
      return llvm::formatv("vec2u({0}u, {1}u)", uint32_t(value), value >> 32);
    if (type.isInteger())
      return llvm::utostr(value) + "u";
    llvm::APFloat number(llvm::APFloat::IEEEsingle(), bits);
    // Compilers need not keep the sign of a literal zero, or a subnormal one at all.
    bool isPlain = number.isPosZero() || (number.isNormal() && !number.isLargest());
    return isPlain ? spellDigits(number) : llvm::formatv("from_bits({0:x}u)", value).str();
  }

  std::string widen(Value value, bool isSigned) override {
    unsigned width = getWidth(value);
    if (llvm::APInt constant; isSigned && mlir::matchPattern(value, mlir::m_ConstantInt(&constant)))
      return llvm::formatv("i32({0})", constant.getSExtValue());
    if (width == 1)
      return (isSigned ? "-i32(" : "u32(") + get(value) + ")";
    if (!isSigned)
      return get(value);
    return width == 32 ? "i32(" + get(value) + ")"
                       : llvm::formatv("extractBits(i32({0}), 0u, {1}u)", get(value), width).str();
  }

  std::string narrow(mlir::Type type, const std::string &result, bool isSigned) override {
    unsigned width = type.getIntOrFloatBitWidth();
    std::string word = isSigned ? "u32(" + result + ")" : result;
    if (width == 1)
      return "((" + word + ") & 1u) != 0u";
    return width == 32 ? word : llvm::formatv("({0}) & {1}u", word, llvm::maxUIntN(width)).str();
  }

  std::string getLowWord(Value value) override { return get(value) + ".x"; }

  std::string spellWide(Operation *op) {
    if (std::optional<StringRef> pattern = find(wideSpellings, op))
      return expand(*pattern, op);
    if (auto test = dyn_cast<arith::CmpIOp>(op))
      return expand(wideComparisons[size_t(test.getPredicate())], op);
    if (isa<arith::TruncIOp>(op))
      return expandArithmetic("$0.x", op);
    StringRef operands = op->getNumOperands() == 1 ? "64($0)" : "64($0, $1)";
    return expand((op->getName().stripDialect() + operands).str(), op);
  }

  std::optional<std::string> spellDouble(Operation *op) {
    Value first = op->getOperand(0), result = op->getResult(0);
    if (auto test = dyn_cast<arith::CmpFOp>(op)) {
      using enum arith::CmpFPredicate;
      return expand(test.getPredicate() == OEQ   ? "equal_f64($0, $1)"
                    : test.getPredicate() == UNE ? "!equal_f64($0, $1)"
                    : test.getPredicate() == OLT ? "less_f64($0, $1)"
                                                 : "less_f64($0, $1) || equal_f64($0, $1)",
                    op);
    }
    std::optional<StringRef> found = find(doubleSpellings, op);
    if (!found)
      return std::nullopt;
    std::string pattern = found->str();
    if (size_t mark = pattern.find_first_of("%#"); mark != std::string::npos)
      pattern.replace(mark, 2,
                      getWidth(first) == 64  ? "$0"
                      : pattern[mark] == '#' ? "extsi64(#0)"
                                             : "vec2u(%0, 0u)");
    return result.getType().isInteger() && getWidth(result) < 64
               ? expandArithmetic(pattern + ".x", op)
               : expand(pattern, op);
  }

  std::optional<std::string> spellSpecially(Operation *op) override {
    auto isDouble = [](mlir::Type type) { return type.isF64(); };
    if (llvm::any_of(op->getOperandTypes(), isDouble) ||
        llvm::any_of(op->getResultTypes(), isDouble))
      if (std::optional<std::string> spelled = spellDouble(op))
        return spelled;
    if (std::optional<StringRef> pattern = find(spellings, op))
      return expand(*pattern, op);
    if (op->getNumOperands() == 0)
      return std::nullopt;
    Value first = op->getOperand(0), result = op->getResult(0);
    if (getWidth(first) == 64 || getWidth(result) == 64)
      return spellWide(op);
    if (std::optional<StringRef> pattern = find(boolSpellings, op); pattern && getWidth(first) == 1)
      return expand(*pattern, op);
    if (std::optional<StringRef> pattern = find(conversions, op))
      return expandArithmetic(*pattern, op);
    if (isa<arith::BitcastOp>(op))
      return expand(("bitcast<" + getTypeName(result.getType()) + ">($0)").str(), op);

    // Drivers may simplify floats as if they were real numbers. That would drop a test for NaN,
    // and undo a constant that is added and taken away for the sake of the rounding. The grid's
    // depth is 1, but they cannot know.
    if (auto test = dyn_cast<arith::CmpFOp>(op);
        test && test.getPredicate() == arith::CmpFPredicate::UNE && first == test.getRhs())
      return expand("is_nan($0)", op);
    if (isa<arith::SubFOp>(op) && op->getOperand(1).getDefiningOp<arith::ConstantOp>() &&
        llvm::isa_and_present<arith::AddFOp, mlir::math::FmaOp>(first.getDefiningOp()))
      return expand("bitcast<f32>(bitcast<u32>($0) * grid.z) - $1", op);
    // They would also add up the parts of a constant that is multiplied in parts to be exact.
    if (auto part = dyn_cast<mlir::math::FmaOp>(op);
        part && part.getB().getDefiningOp<arith::ConstantOp>())
      if (auto earlier = part.getC().getDefiningOp<mlir::math::FmaOp>();
          earlier && earlier.getA() == first)
        return expand("fma($0, $1, bitcast<f32>(bitcast<u32>($2) * grid.z))", op);
    return std::nullopt;
  }

  std::map<int64_t, Array> arrays;
};

} // namespace

std::unique_ptr<Printer> createWgslPrinter() { return std::make_unique<WgslPrinter>(); }

} // namespace tenon::gpu
