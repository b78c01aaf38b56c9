// tenon-random-graphs: checks the compiler against the reference evaluator on seeded random graphs.
// A failing graph is shrunk and saved. Once its fault is fixed, the file goes to regressions/.
#include "test/fuzz/graphs/Differential.h"
#include "test/fuzz/graphs/Generator.h"
#include "test/fuzz/graphs/Shrink.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace tenon::fuzz {
namespace {

namespace cl = llvm::cl;

cl::OptionCategory category("Options");
cl::list<std::string> files(cl::Positional, cl::cat(category),
                            cl::desc("[graphs to replay in every configuration]"));
cl::opt<uint64_t> firstSeed("seed", cl::init(1), cl::cat(category),
                            cl::desc("The seed of the first graph; the others count up"));
cl::opt<uint64_t> count("count", cl::init(100), cl::cat(category), cl::desc("How many graphs"));
cl::list<std::string> excluded("without", cl::CommaSeparated, cl::cat(category),
                               cl::desc("Families of ops to leave out, such as conv,loop"));
cl::list<std::string> chosen(
    "only", cl::CommaSeparated, cl::cat(category),
    cl::desc("Configurations to use: native, wide, baseline, avx2, gradient, opencl, "
             "webgpu, opencl-gradient or webgpu-gradient, each with or without -O0 at its end"));
cl::opt<int> shrinkAttempts("shrink", cl::init(60), cl::cat(category),
                            cl::desc("How many smaller graphs to try after a failure"));
cl::opt<std::string> folder("save", cl::init("."), cl::cat(category),
                            cl::desc("The folder for failing graphs"));
cl::opt<bool> onlyPrint("dump", cl::cat(category), cl::desc("Print the graphs and check nothing"));

class Campaign {
public:
  Campaign() { context->disableMultithreading(); }

  int run() {
    if (!chosen.empty()) {
      llvm::append_range(configurations, getDeviceConfigurations());
      llvm::erase_if(configurations, [](const Configuration &configuration) {
        return !llvm::is_contained(chosen, configuration.name);
      });
    }
    if (configurations.empty()) {
      llvm::errs() << "--only names no configuration that this machine can run\n";
      return 2;
    }
    for (const std::string &path : files)
      replay(path);
    if (files.empty())
      for (uint64_t seed : llvm::seq<uint64_t>(firstSeed, firstSeed + count))
        generate(seed);
    if (!onlyPrint)
      llvm::outs() << llvm::formatv(
          "{0} of {1} graphs failed; {2} of {3} output elements had a tight bound\n", failures,
          files.empty() ? count : files.size(), checked, elements);
    return failures > 0;
  }

private:
  void replay(const std::string &path) {
    auto file = llvm::MemoryBuffer::getFile(path);
    if (!file) {
      llvm::errs() << path << ": " << file.getError().message() << '\n';
      ++failures;
      return;
    }
    check(llvm::sys::path::stem(path), (*file)->getBuffer(), configurations);
  }

  void generate(uint64_t seed) {
    std::string graph = generateGraph(seed, excluded);
    if (onlyPrint) {
      llvm::outs() << graph << '\n';
      return;
    }
    // One configuration that is optimized and one that is not, each in turn.
    std::vector<Configuration> wanted;
    for (bool optimize : {true, false}) {
      auto group = llvm::filter_to_vector<0>(configurations, [&](const Configuration &candidate) {
        return candidate.options.optimize == optimize;
      });
      if (!group.empty())
        wanted.push_back(group[seed % group.size()]);
    }
    check("seed-" + std::to_string(seed), graph, wanted);
  }

  void check(StringRef name, StringRef graph, ArrayRef<Configuration> wanted) {
    for (const Configuration &configuration : wanted) {
      Verdict verdict = checkGraph(graph, configuration, *context);
      elements += verdict.elements;
      checked += verdict.checked;
      if (verdict.outcome != Outcome::Passed)
        return report(name, graph.str(), configuration, verdict);
    }
  }

  void report(StringRef name, std::string graph, const Configuration &configuration,
              Verdict verdict) {
    ++failures;
    if (verdict.outcome != Outcome::Invalid)
      graph = shrinkGraph(graph, shrinkAttempts, [&](StringRef smaller) {
        Verdict next = checkGraph(smaller, configuration, *context);
        if (next.outcome != verdict.outcome)
          return false;
        verdict = next;
        return true;
      });
    name.consume_back(".failed");
    std::string path = (folder + "/" + name + ".failed.mlir").str();
    std::string summary =
        configuration.name + ": " + StringRef(verdict.message).split('\n').first.str();
    // The weights at the end are in the file.
    llvm::outs() << "FAILED " << path << ": " << summary << '\n'
                 << StringRef(graph).split("{-#").first << '\n';
    llvm::logAllUnhandledErrors(llvm::writeToOutput(path,
                                                    [&](llvm::raw_ostream &stream) {
                                                      stream << "// " << summary << '\n' << graph;
                                                      return llvm::Error::success();
                                                    }),
                                llvm::errs());
  }

  std::unique_ptr<mlir::MLIRContext> context = createContext();
  std::vector<Configuration> configurations = getConfigurations();
  int64_t failures = 0, elements = 0, checked = 0;
};

} // namespace
} // namespace tenon::fuzz

int main(int argc, char **argv) {
  llvm::cl::HideUnrelatedOptions(tenon::fuzz::category);
  llvm::cl::ParseCommandLineOptions(argc, argv, "Checks the compiler on random graphs\n");
  return tenon::fuzz::Campaign().run();
}
