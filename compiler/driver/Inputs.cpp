// Assigns, checks and invents inputs.
#include "compiler/driver/Inputs.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Compare.h"
#include "compiler/driver/Npy.h"
#include "compiler/import/Suggest.h"

#include "llvm/Support/FileSystem.h"

#include <random>

namespace tenon {
namespace {

using DimBindings = std::map<std::string, int64_t>;

std::string listNames(ArrayRef<std::string> names) {
  return names.empty() ? "none" : '"' + llvm::join(names, "\", \"") + '"';
}

/// The input that `argument` names, if any. Names and paths may both have an '=' of their own.
llvm::Expected<const std::string *> findName(StringRef argument, ArrayRef<std::string> names) {
  const std::string *longest = nullptr;
  for (const std::string &name : names)
    if (argument.starts_with(name + "=") && (!longest || name.size() > longest->size()))
      longest = &name;
  if (longest || !argument.contains('=') || llvm::sys::fs::exists(argument))
    return longest;
  StringRef name = argument.split('=').first;
  return makeError(
      "the model has no input \"{0}\"{1}", name,
      suggest(name, llvm::to_vector_of<StringRef>(names), "; its inputs are " + listNames(names)));
}

/// Null for a number, and for the derived extent that the target of a loss may have.
const Atom *getSymbol(const Expr &extent) {
  const Atom *atom = extent.getAtom();
  return atom && atom->kind == Atom::Symbol ? atom : nullptr;
}

int64_t resolve(const Expr &extent, const DimBindings &dims) {
  Expr value = extent.substitute([&](const Atom &atom) -> std::optional<Expr> {
    auto bound = dims.find(atom.name);
    return bound == dims.end() ? std::nullopt : std::optional<Expr>(bound->second);
  });
  return std::max<int64_t>(value.getConstantTerm(), 0);
}

llvm::Error checkInput(const Port &port, const TensorFile &file, DimBindings &dims) {
  if (ElementType type = file.tensor.getElementType(); type != port.type)
    return makeError("{0}: the file holds {1} but input \"{2}\" is {3}; convert the array with "
                     "astype(\"{3}\")",
                     file.path, getNumPyName(type), port.name, getNumPyName(port.type));
  ArrayRef<int64_t> shape = file.tensor.getShape();
  auto mismatch = [&](const Twine &detail) {
    return makeError("{0}: the file has the shape {1} but input \"{2}\" is {3}{4}", file.path,
                     toString(toShape(shape)), port.name, toString(port.shape), detail.str());
  };
  if (shape.size() != port.shape.size())
    return mismatch("; their ranks differ");
  for (auto [axis, size, extent] : llvm::enumerate(shape, port.shape)) {
    if (extent.isConstant() && extent != size)
      return mismatch("; they differ on axis " + Twine(axis));
    if (const Atom *symbol = getSymbol(extent))
      if (int64_t bound = dims.emplace(symbol->name, size).first->second; bound != size)
        return mismatch(", and an earlier axis has made " + symbol->name + " " + Twine(bound));
  }
  return llvm::Error::success();
}

llvm::Expected<DimBindings> checkInputs(ArrayRef<Port> ports, const GivenInputs &given) {
  DimBindings dims;
  for (const Port &port : ports)
    if (auto file = given.find(port.name); file != given.end())
      if (llvm::Error error = checkInput(port, file->second, dims))
        return error;
  return dims;
}

/// Extents for the dimensions that look like a batch, and for the others. The first guess leaves
/// tails for every vector width; the later ones suit models that halve or tile their input.
struct ExtentGuess {
  int64_t batch, other;
};
constexpr ExtentGuess extentGuesses[] = {{2, 37}, {1, 37}, {1, 64}, {12, 12}, {1, 224}, {1, 1}};

/// Integers are below one of these: a vocabulary, a flag, and the one index that is always valid.
constexpr int64_t integerBounds[] = {100, 2, 1};

HostTensor makeUpTensor(const Port &port, ArrayRef<int64_t> shape, int64_t integerBound,
                        std::mt19937_64 &random) {
  HostTensor tensor(port.type, shape);
  int64_t count = tensor.getElementCount() * (isComplex(port.type) ? 2 : 1);
  HostTensor scalars(getRealType(port.type), count, tensor.getData(), nullptr);
  // Any other value in an attention mask would drown the result.
  bool isMask = isInteger(port.type) && StringRef(port.name).contains_insensitive("mask");
  for (int64_t position : llvm::seq(count)) {
    // The standard's distributions differ between libraries; its engines do not.
    uint64_t bits = random();
    scalars.set(position, isMask                           ? 1
                          : port.type == ElementType::Bool ? double(bits % 2)
                          : isInteger(port.type)           ? double(bits % integerBound)
                                                           : double(bits >> 11) * 0x1p-52 - 1);
  }
  return tensor;
}

/// How far a state has grown: as far as makes the longest of the inputs' last axes that much longer
/// than the shortest, as an attention mask is than the new tokens; a little; or not at all.
enum class History : uint8_t { Implied, Short, Empty };
constexpr History histories[] = {History::Implied, History::Short, History::Empty};

int64_t guessHistory(History history, ArrayRef<Port> ports, ArrayRef<HostTensor> inputs) {
  constexpr int64_t shortHistory = 3;
  SmallVector<int64_t> lengths;
  for (auto [port, input] : llvm::zip(ports, inputs))
    if (!port.isState && input.getShape().size() > 1)
      lengths.push_back(input.getShape().back());
  if (history == History::Implied && !llvm::all_equal(lengths))
    return *llvm::max_element(lengths) - *llvm::min_element(lengths);
  return history == History::Empty ? 0 : shortHistory;
}

Tensors makeUpTensors(ArrayRef<Port> ports, const GivenInputs &given, DimBindings dims,
                      ExtentGuess guess, int64_t integerBound, History history) {
  std::mt19937_64 random; // NOLINT(cert-msc51-cpp): the inputs are meant to be reproducible
  Tensors tensors;
  for (const Port &port : ports) {
    SmallVector<int64_t> shape;
    for (const Expr &extent : port.shape) {
      const Atom *symbol = getSymbol(extent);
      bool isBatch = symbol && ((shape.empty() && port.shape.size() > 1) ||
                                StringRef(symbol->name).contains_insensitive("batch"));
      int64_t size = port.isState ? guessHistory(history, ports, tensors)
                     : isBatch    ? guess.batch
                                  : guess.other;
      shape.push_back(symbol ? dims.emplace(symbol->name, size).first->second
                             : resolve(extent, dims));
    }
    auto file = given.find(port.name);
    tensors.push_back(file != given.end() ? file->second.tensor
                                          : makeUpTensor(port, shape, integerBound, random));
  }
  return tensors;
}

} // namespace

llvm::Expected<GivenInputs> readInputs(ArrayRef<std::string> arguments,
                                       ArrayRef<std::string> names) {
  std::map<std::string, StringRef> paths;
  SmallVector<StringRef> unnamed;
  for (StringRef argument : arguments) {
    llvm::Expected<const std::string *> name = findName(argument, names);
    if (!name)
      return name.takeError();
    if (!*name)
      unnamed.push_back(argument);
    else if (!paths.emplace(**name, argument.drop_front((*name)->size() + 1)).second)
      return makeError("input \"{0}\" is given twice", **name);
  }
  if (arguments.size() > names.size())
    return makeError("{0} input files are given, but the model takes {1}: {2}", arguments.size(),
                     names.size(), listNames(names));
  const StringRef *next = unnamed.begin();
  for (const std::string &name : names)
    if (next != unnamed.end() && paths.emplace(name, *next).second)
      ++next;

  GivenInputs given;
  for (const auto &[name, path] : paths)
    if (llvm::Error error = readTensorFile(path).moveInto(given[name]))
      return error;
  return given;
}

llvm::Expected<Tensors> getAllInputs(ArrayRef<Port> ports, const GivenInputs &given) {
  for (const Port &port : ports)
    if (!given.contains(port.name) && !port.isState)
      return makeError("input \"{0}\", {1}{2}, has no value; give it with --input {0}=FILE",
                       port.name, getName(port.type), toString(port.shape));
  llvm::Expected<DimBindings> dims = checkInputs(ports, given);
  if (!dims)
    return dims.takeError();
  Tensors tensors;
  for (const Port &port : ports) {
    auto file = given.find(port.name);
    tensors.push_back(
        file != given.end()
            ? file->second.tensor
            : HostTensor(port.type, llvm::map_to_vector(port.shape, [&](const Expr &extent) {
                           return resolve(extent, *dims);
                         })));
  }
  return tensors;
}

llvm::Expected<Tensors> makeUpInputs(ArrayRef<Port> ports, const GivenInputs &given,
                                     llvm::function_ref<llvm::Error(const Tensors &)> attempt) {
  llvm::Expected<DimBindings> dims = checkInputs(ports, given);
  if (!dims)
    return dims.takeError();
  bool guessesAny = false, guessesExtents = false, guessesIntegers = false, guessesHistory = false;
  for (const Port &port : ports)
    if (!given.contains(port.name)) {
      guessesAny = true;
      guessesExtents |= !getStaticShape(port.shape);
      guessesHistory |= port.isState && !getStaticShape(port.shape);
      guessesIntegers |= isInteger(port.type);
    }

  std::string firstFailure;
  for (ExtentGuess guess : ArrayRef(extentGuesses).take_front(guessesExtents ? -1 : 1))
    for (int64_t bound : ArrayRef(integerBounds).take_front(guessesIntegers ? -1 : 1))
      for (History history : ArrayRef(histories).take_front(guessesHistory ? -1 : 1)) {
        Tensors inputs = makeUpTensors(ports, given, *dims, guess, bound, history);
        llvm::Error error = attempt(inputs);
        if (!error)
          return inputs;
        if (!guessesAny)
          return error;
        std::string cause = llvm::toString(std::move(error));
        if (firstFailure.empty())
          firstFailure = llvm::formatv("{0}\nthe model refuses the inputs that were made up for it "
                                       "({1}); give real ones with --input, or extents with --dim",
                                       cause, describeInputs(ports, inputs));
      }
  return llvm::createStringError(firstFailure);
}

HostTensor makeUpLike(const HostTensor &tensor, uint64_t seed) {
  std::mt19937_64 random(seed);
  return makeUpTensor({.type = tensor.getElementType()}, tensor.getShape(), 1, random);
}

std::string describeInputs(ArrayRef<Port> ports, ArrayRef<HostTensor> inputs) {
  SmallVector<std::string> parts;
  for (auto [port, input] : llvm::zip_equal(ports, inputs))
    parts.push_back(port.name + ": " + describeType(input));
  return parts.empty() ? "none" : llvm::join(parts, ", ");
}

} // namespace tenon
