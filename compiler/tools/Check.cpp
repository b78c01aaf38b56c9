// `tenon check`: compiled code against the reference evaluator, or against test data.
#include "compiler/autodiff/FiniteDifferences.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/harness/Compare.h"
#include "compiler/harness/MadeUpInputs.h"
#include "compiler/harness/TestData.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Departure.h"
#include "compiler/tools/Terminal.h"

namespace tenon {
namespace {

/// Prints a line for each output, and keeps those of the ones that differ for the error.
class Verdict {
public:
  /// `read` is what the session was opened with.
  llvm::Error compare(Session &session, const Tensors &inputs, const Tensors &expected,
                      StringRef place, const Options &options, InputReader read) {
    llvm::Expected<Tensors> actual = session.run(inputs);
    if (!actual)
      return actual.takeError();
    bool wasClean = mismatches.empty();
    compareOutputs(session, *actual, expected, place, options);
    if (!wasClean || mismatches.empty() || options.isCompiled || options.reference ||
        options.wantsGradients())
      return llvm::Error::success();
    // The mismatch is the news, even if the search for its cause fails.
    llvm::Expected<std::optional<std::string>> departure = findDeparture(options, read, inputs);
    if (!departure)
      llvm::outs() << "The nodes cannot be compared: " << printable(toString(departure.takeError()))
                   << '\n';
    else if (*departure)
      mismatches.push_back((place + ": the first to depart from the reference evaluator is " +
                            printable(**departure))
                               .str());
    else
      llvm::outs() << "With every node's value stored, each one matches the reference evaluator.\n";
    return llvm::Error::success();
  }

  /// Compares the outputs of the forward function too.
  llvm::Error compareGradients(Session &session, const Tensors &inputs, const Tensors &expected,
                               const Options &options) {
    const Objective &objective = session.getObjective();
    Tensors sources;
    std::vector<std::string> names;
    for (int32_t source : objective.layout.sources) {
      sources.push_back(expected[source]);
      names.push_back(session.getOutputNames()[source]);
    }
    uint64_t seed = 0;
    llvm::Expected<Tensors> cotangents =
        completeCotangents(session.getGivenCotangents(), names, sources,
                           [&](const HostTensor &output) { return makeUpLike(output, ++seed); });
    if (!cotangents)
      return cotangents.takeError();

    showProgress("taking finite differences", 0, 0);
    Tensors arguments = session.completeArguments(*objective.function, inputs);
    llvm::Expected<FiniteDifferences> slopes =
        FiniteDifferences::measure(objective, arguments, *cotangents);
    if (!slopes)
      return slopes.takeError();
    llvm::Expected<Derivatives> actual = session.differentiate(
        inputs, llvm::map_to_vector(*cotangents, [](const HostTensor &tensor) {
          return TensorFile{.tensor = tensor};
        }));
    if (!actual)
      return actual.takeError();
    compareOutputs(session, actual->outputs, expected, options.model, options);
    for (auto [name, gradient, verdict] : llvm::zip_equal(
             session.getGradientNames(), actual->gradients, slopes->compare(actual->gradients)))
      record(options.model, "gradient of", name, gradient, {verdict.matches, verdict.summary});
    return llvm::Error::success();
  }

  llvm::Error conclude(StringRef standard) const {
    if (!mismatches.empty())
      return llvm::createStringError(llvm::join(mismatches, "\n"));
    llvm::outs() << "Every output matches " << standard << ".\n";
    return llvm::Error::success();
  }

private:
  void compareOutputs(Session &session, const Tensors &actual, const Tensors &expected,
                      StringRef place, const Options &options) {
    for (auto [name, have, want] : llvm::zip_equal(session.getOutputNames(), actual, expected))
      record(place, "output", name, have,
             compareTensors(have, want, options.pipeline.target.usesBf16));
  }

  void record(StringRef place, StringRef kind, StringRef name, const HostTensor &tensor,
              const Comparison &comparison) {
    std::string line = printable(
        llvm::formatv("{0} \"{1}\", {2}: {3}", kind, name, describeType(tensor), comparison.summary)
            .str());
    llvm::outs() << (comparison.matches ? "  ok      " : "  DIFFERS ") << line << '\n';
    if (!comparison.matches)
      mismatches.push_back((place + ": " + line).str());
  }

  std::vector<std::string> mismatches;
};

llvm::Error checkAgainstReference(const Options &options) {
  auto read = [&](ArrayRef<std::string> names) { return readInputs(options.inputs, names); };
  llvm::Expected<Session> session = Session::open(options, read);
  if (!session)
    return session.takeError();
  // The evaluator is slow, and odd extents find more. So only a length that strides call for is
  // usual.
  DimBindings lengthened = session->getTypicalDims();
  std::erase_if(lengthened,
                [](const auto &dim) { return dim.second <= 2 * Estimator::defaultExtent; });
  Tensors expected;
  llvm::Expected<Tensors> inputs = makeUpInputs(
      session->getPorts(), session->getGivenInputs(), options.pipeline.typicalDims, lengthened,
      [&](const Tensors &attempt) { return session->evaluate(attempt).moveInto(expected); });
  if (!inputs)
    return inputs.takeError();

  llvm::outs() << "Inputs: " << printable(describeInputs(session->getPorts(), *inputs)) << '\n';
  llvm::outs().flush();
  Verdict verdict;
  if (llvm::Error error =
          options.wantsGradients()
              ? verdict.compareGradients(*session, *inputs, expected, options)
              : verdict.compare(*session, *inputs, expected, options.model, options, read))
    return error;
  return verdict.conclude(options.wantsGradients()
                              ? "the reference evaluator, and every gradient its finite differences"
                              : "the reference evaluator");
}

/// `session` is kept from one data set to the next, unless it is specialized to one.
llvm::Error checkDataSet(const Options &options, StringRef folder, std::optional<Session> &session,
                         Verdict &verdict) {
  llvm::Expected<DataSet> data = readDataSet(folder);
  if (!data)
    return data.takeError();
  auto read = [&](ArrayRef<std::string> names) -> llvm::Expected<GivenInputs> {
    auto files = matchFiles(folder, data->inputs, names, "input");
    if (!files)
      return files.takeError();
    GivenInputs given;
    for (auto [name, file] : llvm::zip_equal(names, *files))
      given[name] = file;
    return given;
  };
  if (llvm::Error error = session && !session->isSpecialized()
                              ? session->replaceInputs(read)
                              : Session::open(options, read).moveInto(session))
    return error;

  llvm::Expected<Tensors> inputs = getAllInputs(session->getPorts(), session->getGivenInputs());
  if (!inputs)
    return inputs.takeError();
  auto files = matchFiles(folder, data->outputs, session->getOutputNames(), "output");
  if (!files)
    return files.takeError();
  Tensors expected;
  for (const TensorFile &file : *files)
    expected.push_back(file.tensor);
  llvm::outs() << printable(folder) << '\n';
  llvm::outs().flush();
  return verdict.compare(*session, *inputs, expected, folder, options, read);
}

} // namespace

llvm::Error checkCommand(const Options &options) {
  if (options.dataFolder.empty())
    return checkAgainstReference(options);
  llvm::Expected<std::vector<std::string>> folders = findDataSets(options.dataFolder);
  if (!folders)
    return folders.takeError();
  std::optional<Session> session;
  Verdict verdict;
  for (const std::string &folder : *folders)
    if (llvm::Error error = checkDataSet(options, folder, session, verdict))
      return error;
  return verdict.conclude("the test data");
}

} // namespace tenon
