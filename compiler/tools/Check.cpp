// `tenon check`: compiled code against the reference evaluator, or against test data.
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Compare.h"
#include "compiler/driver/TestData.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Terminal.h"

namespace tenon {
namespace {

/// Prints a line for each output, and keeps those of the ones that differ for the error.
class Verdict {
public:
  llvm::Error compare(Session &session, const Tensors &inputs, const Tensors &expected,
                      StringRef place) {
    llvm::Expected<Tensors> actual = session.run(inputs);
    if (!actual)
      return actual.takeError();
    for (auto [name, have, want] : llvm::zip_equal(session.getOutputNames(), *actual, expected)) {
      Comparison comparison = compareTensors(have, want);
      std::string line = printable(
          llvm::formatv("output \"{0}\", {1}: {2}", name, describeType(have), comparison.summary)
              .str());
      llvm::outs() << (comparison.matches ? "  ok      " : "  DIFFERS ") << line << '\n';
      if (!comparison.matches)
        mismatches.push_back((place + ": " + line).str());
    }
    return llvm::Error::success();
  }

  llvm::Error conclude(StringRef standard) const {
    if (!mismatches.empty())
      return llvm::createStringError(llvm::join(mismatches, "\n"));
    llvm::outs() << "Every output matches " << standard << ".\n";
    return llvm::Error::success();
  }

private:
  std::vector<std::string> mismatches;
};

llvm::Error checkAgainstReference(const Options &options) {
  llvm::Expected<Session> session = Session::open(
      options, [&](ArrayRef<std::string> names) { return readInputs(options.inputs, names); });
  if (!session)
    return session.takeError();
  Tensors expected;
  llvm::Expected<Tensors> inputs =
      makeUpInputs(session->getPorts(), session->getGivenInputs(), [&](const Tensors &attempt) {
        return session->evaluate(attempt).moveInto(expected);
      });
  if (!inputs)
    return inputs.takeError();
  // An output may share the bytes of a weight, which compiling frees.
  for (HostTensor &tensor : expected)
    tensor = HostTensor::from(tensor.getElementType(), tensor.getShape(), tensor.getBytes());

  llvm::outs() << "Inputs: " << printable(describeInputs(session->getPorts(), *inputs)) << '\n';
  llvm::outs().flush();
  Verdict verdict;
  if (llvm::Error error = verdict.compare(*session, *inputs, expected, options.model))
    return error;
  return verdict.conclude("the reference evaluator");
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
  return verdict.compare(*session, *inputs, expected, folder);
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
