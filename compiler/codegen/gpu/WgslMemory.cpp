// The bindings of a WGSL shader, and accesses to them. Memory is arrays of words, whatever the
// tensors' types.
#include "compiler/codegen/gpu/Wgsl.h"

#include "compiler/codegen/gpu/ShaderOps.h"
#include "compiler/codegen/gpu/WgslLibrary.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace tenon::gpu {

namespace arith = mlir::arith;

void WgslPrinter::printHead(StringRef name, ShaderAttr shader, ArrayRef<Access> accesses) {
  arrays.clear();
  for (const Access &access : accesses) {
    Array &array = arrays[access.memory];
    array.largestAccess = std::max(array.largestAccess, access.getBytes());
    if (access.isStore)
      array.smallestStore = std::min(array.smallestStore, access.isRaise ? 0 : access.getBytes());
  }
  std::string fields;
  for (size_t number : llvm::seq(shader.getParameters()))
    fields += llvm::formatv(", p{0}: i32", number).str();
  line("struct Parameters {{ group_count: i32, tag: i32{0} }", fields);
  size_t count = shader.getWritable().size();
  for (auto [number, isMutable] : llvm::enumerate(shader.getWritable().asArrayRef()))
    line("@group(0) @binding({0}) var<storage, {1}> b{0}: array<{2}>;", number,
         isMutable ? "read_write" : "read", arrays[int64_t(number)].getType());
  line("@group(0) @binding({0}) var<uniform> parameters: Parameters;", count);
  if (shader.getCanFault())
    line("@group(0) @binding({0}) var<storage, read_write> fault: array<atomic<i32>>;", count + 1);
  if (const Array &tile = arrays[sharedMemory]; shader.getSharedBytes())
    line("var<workgroup> tile: array<{0}, {1}>;", tile.getType(),
         shader.getSharedBytes() / wordBytes / tile.getWords());
  line("@compute @workgroup_size({0})", shader.getThreads());
  line("fn {0}(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,", name);
  line("    @builtin(local_invocation_index) thread_number: u32) {{");
  line("  let group_number = id.y * grid.x + id.x;");
  line("  if (group_number >= u32(parameters.group_count)) {{ return; }");
  for (size_t number : llvm::seq(shader.getParameters()))
    line("  let p{0} = parameters.p{0};", number);
}

void WgslPrinter::printTail() { text += getWgslFunctions(text); }

SmallVector<std::string> WgslPrinter::pack(const Access &access) {
  SmallVector<std::string> words;
  unsigned width = getWidth(access.values[0]);
  for (auto [lane, value] : llvm::enumerate(access.values)) {
    if (width == 64)
      words.append({get(value) + ".x", get(value) + ".y"});
    else if (size_t shift = lane * width % 32)
      words.back() += llvm::formatv(" | ({0} << {1}u)", get(value), shift).str();
    else
      words.push_back(get(value));
  }
  return words;
}

void WgslPrinter::unpack(const Access &access, ArrayRef<std::string> words) {
  unsigned width = getWidth(access.values[0]);
  for (auto [lane, value] : llvm::enumerate(access.values)) {
    const std::string &word = words[lane * width / 32];
    if (value.use_empty())
      continue;
    if (width == 64)
      define(value, "vec2u(" + word + ", " + words[2 * lane + 1] + ")");
    else if (width == 32)
      define(value, word);
    else
      define(value, llvm::formatv("extractBits({0}, {1}u, {2}u)", word, lane * width % 32, width));
  }
}

std::string WgslPrinter::let(const std::string &value) {
  std::string name = createName();
  line("let {0} = {1};", name, value);
  return name;
}

std::string WgslPrinter::load(const Array &array, const std::string &place) {
  return let(array.isAtomic() ? "atomicLoad(&" + place + ")" : place);
}

void WgslPrinter::printAccess(const Access &access) {
  const Array &array = arrays[access.memory];
  std::string name = access.memory == sharedMemory ? "tile" : "b" + std::to_string(access.memory);
  std::string index = get(access.index);
  if (access.displacement)
    index = let(llvm::formatv("{0} + {1}u",
                              access.index.getDefiningOp<arith::ConstantOp>() ? let(index) : index,
                              uint32_t(access.displacement)));
  int64_t bytes = access.getBytes(), elementBytes = array.getWords() * wordBytes;
  if (bytes < elementBytes)
    return printPartialAccess(access, name, index);

  SmallVector<std::string> words = access.isStore ? pack(access) : SmallVector<std::string>();
  int64_t parts = bytes / elementBytes, length = array.getWords();
  for (int64_t part : llvm::seq(parts)) {
    std::string place =
        parts == 1 ? llvm::formatv("{0}[{1}]", name, index).str()
                   : llvm::formatv("{0}[{1} * {2}u + {3}u]", name, index, parts, part).str();
    if (!access.isStore) {
      std::string element = load(array, place);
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

void WgslPrinter::printPartialAccess(const Access &access, const std::string &name,
                                     const std::string &index) {
  const Array &array = arrays[access.memory];
  int64_t bytes = access.getBytes(), length = array.getWords();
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
    words.push_back(
        load(array, length == 1 ? place
                                : llvm::formatv("{0}[{1} / 4u + {2}u]", place, start, word).str()));
  if (bytes < wordBytes)
    words[0] = let(llvm::formatv("{0} >> ({1} % 4u * 8u)", words[0], start));
  unpack(access, words);
}

} // namespace tenon::gpu
