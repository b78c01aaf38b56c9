// Counting the n-grams of integer tokens.
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

/// How often each row of `grams` occurs in each row of `tokens`, with its items `stride` apart.
Value countOccurrences(GraphBuilder &graph, Value tokens, Value grams, int64_t stride) {
  int64_t length = graph.extent(grams, 1).getConstantTerm();
  Expr places = max(graph.extent(tokens, 1) - (length - 1) * stride, 0);
  Value matches = graph.scalar(Bool, 1);
  for (int64_t item : llvm::seq(length)) {
    Value seen = graph.sliceAxis(tokens, 1, places == 0 ? 0 : item * stride, places);
    Value isSame = graph.map(Eq, {graph.unsqueeze(seen, 1), graph.sliceAxis(grams, 1, item, 1)});
    matches = graph.map(And, {matches, isSame});
  }
  return graph.squeeze(graph.reduce(Add, graph.convert(matches, F32), 2), 2);
}

Results importTfIdfVectorizer(GraphBuilder &graph, Node &node) {
  constexpr int64_t mostItems = 16, mostSkips = 64;
  if (node.hasAttribute("pool_strings"))
    return graph.fail("the element type string is not supported");
  Value x = node.input(0);
  SmallVector<int64_t> pool = node.getInts("pool_int64s"), starts = node.getInts("ngram_counts");
  SmallVector<int64_t> slots = node.getInts("ngram_indexes");
  SmallVector<double> weights = node.getFloats("weights");
  int64_t shortest = node.getInt("min_gram_length"), longest = node.getInt("max_gram_length");
  int64_t skips = node.getInt("max_skip_count");
  StringRef mode = node.getChoice("mode", {"TF", "IDF", "TFIDF"});
  if (rankOf(x) != 1 && rankOf(x) != 2)
    return graph.fail("input 0 is {0} but must have rank 1 or 2", typeOf(x).str());
  if (std::ssize(starts) > mostItems || skips < 0 || skips > mostSkips)
    return graph.fail("an n-gram may have at most {0} items, and skip from 0 to {1}", mostItems,
                      mostSkips);
  starts.push_back(std::ssize(pool));
  if (slots.empty() || starts[0] < 0 || !llvm::is_sorted(starts) || *llvm::min_element(slots) < 0 ||
      *llvm::max_element(slots) >= INT32_MAX)
    return graph.fail(
        "ngram_counts must ascend within the pool, and ngram_indexes must be positions");

  Value tokens = graph.convert(rankOf(x) == 1 ? graph.unsqueeze(x, 0) : x, I64);
  Expr batch = graph.extent(tokens, 0);
  SmallVector<Value> parts;
  for (int64_t length : llvm::seq<int64_t>(1, std::ssize(starts))) {
    int64_t count = (starts[length] - starts[length - 1]) / length;
    Value grams = graph.constant(HostTensor::from<int64_t>(
        I64, {count, length}, ArrayRef(pool).slice(starts[length - 1], count * length)));
    Value &total = parts.emplace_back(graph.splat(F32, {batch, count}, 0));
    if (length >= shortest && length <= longest)
      for (int64_t skip : llvm::seq_inclusive<int64_t>(0, length == 1 ? 0 : skips))
        total = graph.add(total, countOccurrences(graph, tokens, grams, skip + 1));
  }
  if (parts.empty())
    return graph.fail("ngram_counts is empty");
  Value counts = graph.concat(parts, 1);
  if (graph.extent(counts, 1) != std::ssize(slots) ||
      (!weights.empty() && weights.size() != slots.size()))
    return graph.fail(
        "the pool has {0} n-grams; each needs one of ngram_indexes, and of any weights",
        graph.extent(counts, 1));

  int64_t width = *llvm::max_element(slots) + 1;
  Value places = graph.dims(toShape(slots), std::ssize(slots));
  Value y = graph.scatter(Add, graph.splat(F32, {batch, width}, 0), counts, places, {0, -1});
  if (mode == "IDF")
    y = graph.map(Min, {y, 1});
  // The specification ties a weight to an n-gram of the pool. Converters, ONNX's own evaluator and
  // ONNX Runtime all tie it to a position of the output.
  if (mode != "TF" && !weights.empty()) {
    auto factors = llvm::to_vector_of<float>(weights);
    y = graph.mul(y, graph.constant(HostTensor::from<float>(F32, std::ssize(factors), factors)));
  }
  return rankOf(x) == 1 ? graph.squeeze(y, 0) : y;
}

// clang-format off
const Operator operators[] = {
    {"TfIdfVectorizer", since(9), 1, importTfIdfVectorizer,
     "Integer tokens only. Each n-gram of the pool is compared with each place in the input."},
};
// clang-format on

} // namespace

const Family ngramFamily{"N-grams", operators};

} // namespace tenon::onnx
