// Searches for the worst error of each approximated f32 function, or times it, and prints a table.
#include "test/unit/scalar/Cases.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <random>

using namespace tenon;
using namespace tenon::test;

namespace {

namespace cl = llvm::cl;
cl::OptionCategory category("Options");
cl::list<std::string> names(cl::Positional, cl::desc("[function ...]"), cl::cat(category));
cl::opt<unsigned> stride("stride", cl::desc("Try every Nth bit pattern; 1 tries them all"),
                         cl::init(1021), cl::cat(category));
cl::opt<bool> showsTime("time", cl::desc("Print nanoseconds per 1,000 elements in the L1 cache"),
                        cl::cat(category));
cl::opt<bool> showsAssembly("assembly", cl::desc("Print the kernels' code"), cl::cat(category));

constexpr ElementType f32 = ElementType::F32;

/// Keeps the worst cases that it has been shown.
class Search {
public:
  Search(Kernel kernel, const Signature &signature) : kernel(kernel), signature(signature) {}

  void add(const Case &operands) {
    pending.push_back(operands);
    if (pending.size() == batchSize)
      flush();
  }

  /// The worst first.
  std::vector<std::pair<double, Case>> getWorst() {
    flush();
    return worst;
  }

private:
  void flush() {
    double threshold = worst.size() == keptCount ? worst.back().first : -1;
    for (auto [operands, result] : llvm::zip(pending, runKernel(kernel, signature, pending)))
      if (double error = measureError(signature, operands, result); error > threshold)
        worst.emplace_back(error, operands);
    pending.clear();
    llvm::sort(worst, std::greater());
    worst.resize(std::min(worst.size(), keptCount));
  }

  static constexpr size_t batchSize = 3072, keptCount = 64;
  Kernel kernel;
  Signature signature;
  std::vector<Case> pending;
  std::vector<std::pair<double, Case>> worst;
};

std::string findWorstError(Kernel kernel, const Signature &signature) {
  Search search(kernel, signature);
  for (const Case &operands : getCases(signature, 500'000))
    search.add(operands);
  std::mt19937 random(1);
  for (Pattern x = 0; x <= UINT32_MAX; x += stride)
    search.add({x, random()});

  // Rounding errors are noise on top of a smooth error, so the worst points have worse neighbours.
  constexpr Pattern reach = 4096;
  for (auto [error, centre] : search.getWorst())
    for (Pattern x = centre[0] - reach; x != centre[0] + reach; ++x)
      search.add({uint32_t(x), centre[1]});

  auto [error, operands] = search.getWorst().front();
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

  std::vector<Signature> signatures = getAllSignatures();
  llvm::erase_if(signatures, [](const Signature &signature) {
    return signature.operandType != f32 || signature.resultType != f32 ||
           !(names.empty() ? isApproximate(signature)
                           : llvm::is_contained(names, getInfo(signature.function).name));
  });
  std::vector<Target> targets = getRunnableTargets();
  llvm::raw_ostream &out = llvm::outs();
  if (showsAssembly) {
    out << compileKernels(signatures, targets.front(), 0, /*asText=*/true);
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
      LoadedKernels kernels(signature, target);
      out << " " << (showsTime ? measureTime : findWorstError)(kernels.get(signature), signature)
          << " |";
    }
    (out << "\n").flush();
  }
}
