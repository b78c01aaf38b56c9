// tenon-random-graphs: checks the compiler against the reference evaluator on seeded random graphs.
// A failing graph is shrunk and saved. Once its fault is fixed, the file goes to regressions/.
#include "test/fuzz/graphs/Generator.h"
#include "test/fuzz/graphs/Shrink.h"
#include "test/fuzz/graphs/Worker.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <set>

namespace tenon::fuzz {
namespace {

namespace cl = llvm::cl;

enum Demand : uint8_t { Functions, Ops };
enum Action : uint8_t { Check, Dump, Survey };

const std::string configurationHelp = [] {
  std::string names;
  for (const Configuration &configuration : getConfigurations())
    if (configuration.options.optimize)
      names += " " + configuration.name;
  return "Configurations to use, each with or without -O0 at its end:" + names;
}();

cl::OptionCategory category("Options");
cl::list<std::string> files(cl::Positional, cl::cat(category),
                            cl::desc("[graphs to replay in every configuration]"));
cl::opt<uint64_t> firstSeed("seed", cl::init(1), cl::cat(category),
                            cl::desc("The seed of the first graph; the others count up"));
cl::opt<uint64_t> count("count", cl::init(100), cl::cat(category), cl::desc("How many graphs"));
cl::list<std::string> excluded("without", cl::CommaSeparated, cl::cat(category),
                               cl::desc("Families of ops to leave out, such as conv,loop"));
cl::list<std::string> chosen("only", cl::CommaSeparated, cl::cat(category),
                             cl::desc(configurationHelp));
cl::opt<int> shrinkAttempts("shrink", cl::init(100), cl::cat(category),
                            cl::desc("How many smaller graphs to try after a failure"));
cl::opt<std::string> folder("save", cl::init("."), cl::cat(category),
                            cl::desc("The folder for failing graphs"));
cl::opt<bool> isVerbose("verbose", cl::cat(category), cl::desc("Print a line for each check"));
cl::opt<bool> showsCoverage("coverage", cl::cat(category),
                            cl::desc("Print the ops and features reached, with their types"));
cl::bits<Demand> demands(
    "require", cl::CommaSeparated, cl::cat(category), cl::desc("Fail unless the graphs reach"),
    cl::values(clEnumValN(Functions, "functions", "each function with each type that it accepts"),
               clEnumValN(Ops, "ops", "each op of the dialect, and each feature")));
cl::opt<Action> action(cl::cat(category), cl::desc("Instead of compiling the graphs:"),
                       cl::values(clEnumValN(Dump, "dump", "Print them"),
                                  clEnumValN(Survey, "survey", "Only note their coverage")));

/// The words of a failure, but not its numbers and types. Shrinking must keep them, or it may end
/// at a graph that fails only because an edit has made it wrong.
std::string getSymptom(const Verdict &verdict) {
  std::string words =
      StringRef(verdict.message).take_until([](char c) { return c == ';' || c == '['; }).str();
  llvm::erase_if(words, [](char c) { return !llvm::isAlpha(c); });
  return words;
}

class Campaign {
public:
  int run() {
    if (!chooseConfigurations())
      return 2;
    for (const std::string &path : files)
      replay(path);
    if (files.empty())
      for (uint64_t seed : llvm::seq<uint64_t>(firstSeed, firstSeed + count))
        generate(seed);
    if (showsCoverage)
      coverage.print(llvm::outs());
    if (action == Check)
      llvm::outs() << llvm::formatv(
          "{0} of {1} distinct graphs failed, and {2} passed with elements to compare; {3} of {4} "
          "output elements had a tight bound\n",
          failures, seen.size(), compared, tight, elements);
    return !meetsDemands() || failures > 0;
  }

private:
  bool chooseConfigurations() {
    for (const std::string &name : chosen)
      if (!llvm::any_of(getConfigurations(), [&](const auto &each) { return each.name == name; })) {
        llvm::errs() << "--only: this machine has no configuration " << name << "; see --help\n";
        return false;
      }
    for (const Configuration &each : getConfigurations()) {
      int weight = chosen.empty() ? each.weight : llvm::is_contained(chosen, each.name);
      lots.insert(lots.end(), weight, &each);
    }
    return true;
  }

  void replay(const std::string &path) {
    auto file = llvm::MemoryBuffer::getFile(path);
    if (!file) {
      llvm::errs() << path << ": " << file.getError().message() << '\n';
      ++failures;
      return;
    }
    std::vector<const Configuration *> all = lots;
    all.erase(llvm::unique(all), all.end());
    handle(llvm::sys::path::stem(path), (*file)->getBuffer(), all);
  }

  void generate(uint64_t seed) {
    // The generator's own stream of choices would tie the configuration to the kind of graph.
    handle("seed-" + std::to_string(seed), generateGraph(seed, excluded), Random(~seed).pick(lots));
  }

  void handle(StringRef name, StringRef graph, ArrayRef<const Configuration *> configurations) {
    if (action == Dump)
      llvm::outs() << graph << '\n';
    else if (action == Survey)
      survey(graph);
    else if (seen.insert(llvm::xxh3_64bits(graph)).second)
      check(name, graph, configurations);
  }

  void survey(StringRef graph) {
    GraphContext context;
    Coverage own;
    own.noteGraph(*llvm::ExitOnError()(loadGraph(graph, context, /*hasStates=*/true)));
    coverage.add(own);
  }

  void check(StringRef name, StringRef graph, ArrayRef<const Configuration *> configurations) {
    bool isCompared = false;
    for (const Configuration *configuration : configurations) {
      Verdict verdict = worker.check(graph, *configuration);
      if (verdict.outcome != Outcome::Passed)
        return report(name, graph.str(), *configuration, verdict);
      if (isVerbose)
        llvm::outs() << llvm::formatv("passed {0} (graph {1:x-16}) in {2}: {3} of {4} tight\n",
                                      name, llvm::xxh3_64bits(graph), configuration->name,
                                      verdict.tight, verdict.elements);
      elements += verdict.elements;
      tight += verdict.tight;
      coverage.add(verdict.coverage);
      isCompared |= verdict.tight > 0;
    }
    compared += isCompared;
  }

  void report(StringRef name, std::string graph, const Configuration &configuration,
              Verdict verdict) {
    ++failures;
    if (verdict.outcome != Outcome::Invalid)
      graph = shrinkGraph(graph, shrinkAttempts, [&](StringRef smaller) {
        Verdict next = worker.check(smaller, configuration);
        if (next.outcome != verdict.outcome || getSymptom(next) != getSymptom(verdict))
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

  bool meetsDemands() const {
    std::vector<std::string> missing;
    if (demands.isSet(Functions))
      missing = coverage.findMissingFunctions();
    if (GraphContext context; demands.isSet(Ops))
      llvm::append_range(missing, coverage.findMissingOps(context));
    if (!missing.empty())
      llvm::outs() << "No graph reached " << llvm::join(missing, ", ")
                   << "; teach a family in test/fuzz/graphs/families/ to\n";
    return missing.empty();
  }

  /// Each configuration as often as its weight.
  std::vector<const Configuration *> lots;
  Worker worker;
  std::set<uint64_t> seen;
  Coverage coverage;
  int64_t failures = 0, compared = 0, elements = 0, tight = 0;
};

} // namespace
} // namespace tenon::fuzz

int main(int argc, char **argv) {
  llvm::cl::HideUnrelatedOptions(tenon::fuzz::category);
  llvm::cl::ParseCommandLineOptions(argc, argv, "Checks the compiler on random graphs\n");
  return tenon::fuzz::Campaign().run();
}
