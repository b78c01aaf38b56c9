// Searches for the worst error of each approximated f32 function, or times it, and prints a table.
#include "test/unit/scalar/Cases.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <chrono>
#include <random>

using namespace tenon;
using namespace tenon::test;

namespace {

namespace cl = llvm::cl;
cl::OptionCategory category("Options");
cl::list<std::string> names(cl::Positional, cl::desc("[function ...]"), cl::cat(category));
cl::opt<unsigned> stride("stride", cl::desc("Try every Nth bit pattern; 1 tries them all"),
                         cl::init(509), cl::cat(category));
cl::opt<bool> isDense("dense", cl::desc("Also try every value of a size from 2^-26 to 128"),
                      cl::cat(category));
cl::opt<bool> showsTime("time", cl::desc("Print nanoseconds per 1,000 elements in the L1 cache"),
                        cl::cat(category));
cl::opt<unsigned> registers("registers", cl::desc("Vector registers a step: 1, 2, 4 or 8"),
                            cl::init(1), cl::cat(category));
cl::opt<bool> showsAssembly("assembly", cl::desc("Print the kernels' code"), cl::cat(category));

constexpr ElementType f32 = ElementType::F32;

unsigned getLanes(const Target &target) { return target.vectorBytes / 4 * registers; }

/// Keeps the worst cases that it has been shown.
class Search {
public:
  Search(Kernel kernel, const Signature &signature) : kernel(kernel), signature(signature) {}

  void add(Pattern x, Pattern y) {
    xs[pendingCount] = std::bit_cast<float>(uint32_t(x));
    ys[pendingCount] = std::bit_cast<float>(uint32_t(y));
    if (++pendingCount == batchSize)
      flush();
  }

  /// The worst first.
  std::vector<std::pair<double, Case>> getWorst() {
    flush();
    return worst;
  }

private:
  /// A quick test that passes nearly every result, and never one that `measureError` puts higher.
  bool isWithin(double threshold, size_t index) const {
    double expected = applyInF64(signature.function, xs[index], ys[index]), actual = results[index];
    if (std::isnan(expected) || std::signbit(expected) != std::signbit(actual))
      return std::isnan(expected) && std::isnan(actual);
    double binade = std::bit_cast<double>(std::bit_cast<uint64_t>(expected) & 0x7ffULL << 52);
    if (binade == 0 || binade >= 0x1p128)
      return actual == float(expected);
    return std::abs(actual - expected) <= threshold * std::max(binade * 0x1p-23, 0x1p-149);
  }

  void flush() {
    kernel(batchSize, results.data(), xs.data(), ys.data(), nullptr);
    double threshold = worst.size() == keptCount ? worst.back().first : 0;
    for (size_t index = 0; index < pendingCount; ++index) {
      if (isWithin(threshold, index))
        continue;
      Case operands{std::bit_cast<uint32_t>(xs[index]), std::bit_cast<uint32_t>(ys[index])};
      Pattern result = std::bit_cast<uint32_t>(results[index]);
      worst.emplace_back(measureError(signature, operands, result), operands);
    }
    pendingCount = 0;
    llvm::sort(worst, std::greater());
    worst.resize(std::min(worst.size(), keptCount));
  }

  static constexpr size_t batchSize = 2048, keptCount = 64;
  Kernel kernel;
  Signature signature;
  std::array<float, batchSize> xs{}, ys{}, results{};
  size_t pendingCount = 0;
  std::vector<std::pair<double, Case>> worst;
};

std::string findWorstError(Kernel kernel, const Signature &signature) {
  Search search(kernel, signature);
  for (const Case &operands : getCases(signature, 500'000))
    search.add(operands[0], operands[1]);
  std::mt19937 random(1);
  for (Pattern x = 0; x <= UINT32_MAX; x += stride)
    search.add(x, random());
  if (isDense)
    for (Pattern x = encode(0x1p-26, f32), end = encode(128, f32); x < end; ++x) {
      search.add(x, x);
      search.add(x | 1U << 31, x);
    }

  // Rounding errors are noise on top of a smooth error, so the worst points have worse neighbours.
  constexpr Pattern reach = 16384;
  for (auto [error, centre] : search.getWorst())
    for (Pattern x = centre[0] - reach; x != centre[0] + reach; ++x)
      search.add(x, centre[1]);

  std::vector<std::pair<double, Case>> worst = search.getWorst();
  if (worst.empty())
    return "0";
  auto [error, operands] = worst.front();
  std::string place;
  for (unsigned index = 0; index < signature.getOperandCount(); ++index)
    llvm::raw_string_ostream(place)
        << (index ? ", " : "") << llvm::format("%.9g", double(decode(operands[index], f32)));
  return llvm::formatv("{0:f2} at {1}", error, place);
}

std::string measureTime(Kernel kernel, const Signature &signature) {
  constexpr int count = 2048, repeats = 20;
  alignas(64) float input[count], output[count];
  float start = signature.function == Function::Acosh ? 1 : 0;
  for (int index = 0; index < count; ++index)
    input[index] = start + (float(index) + 0.5F) / count;

  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::nano> best = Clock::duration::max();
  for (int round = 0; round < 500; ++round) {
    Clock::time_point begin = Clock::now();
    for (int repeat = 0; repeat < repeats; ++repeat)
      kernel(count, output, input, input, nullptr);
    best = std::min<decltype(best)>(best, Clock::now() - begin);
  }
  return llvm::formatv("{0:f0}", best.count() * 1000 / count / repeats);
}

} // namespace

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Measures the f32 functions on this CPU's variants\n");
  if (stride == 0)
    return stride.error("must be at least 1");
  if (!llvm::is_contained({1U, 2U, 4U, 8U}, registers.getValue()))
    return registers.error("must be 1, 2, 4 or 8");

  std::vector<Signature> signatures = getAllSignatures();
  llvm::erase_if(signatures, [](const Signature &signature) {
    return signature.operandType != f32 || signature.resultType != f32 ||
           !(names.empty() ? isApproximate(signature)
                           : llvm::is_contained(names, getInfo(signature.function).name));
  });
  std::vector<Target> targets = getRunnableTargets();
  llvm::raw_ostream &out = llvm::outs();
  if (showsAssembly) {
    out << compileKernels(signatures, targets.front(), getLanes(targets.front()), /*asText=*/true);
    return 0;
  }

  std::string rule = "|---|";
  out << "| Function |";
  for (const Target &target : targets) {
    out << " " << target.name << " |";
    rule += "---|";
  }
  out << "\n" << rule << "\n";
  for (const Signature &signature : signatures) {
    out << "| " << getInfo(signature.function).name << " |";
    for (const Target &target : targets) {
      LoadedKernels kernels(signature, target, getLanes(target));
      out << " " << (showsTime ? measureTime : findWorstError)(kernels.get(signature), signature)
          << " |";
    }
    (out << "\n").flush();
  }
}
