// Assigns files to inputs, and checks their types and shapes.
#include "compiler/harness/Inputs.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/harness/Compare.h"
#include "compiler/import/NumPyNames.h"
#include "compiler/import/Suggest.h"

#include "llvm/Support/FileSystem.h"

namespace tenon {
namespace {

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

/// Whether each fixed extent of `wanted` is somewhere in `shape`, as with channels last for first.
bool fitsTransposed(ArrayRef<int64_t> shape, ShapeRef wanted) {
  return llvm::all_of(wanted, [&](const Expr &extent) {
    return !extent.isConstant() ||
           llvm::count(shape, extent.getConstantTerm()) >= llvm::count(wanted, extent);
  });
}

llvm::Error checkInput(const Port &port, const TensorFile &file, DimBindings &dims) {
  if (file.list)
    return makeError("{0}: this is an ONNX sequence or optional, but input \"{1}\" is a tensor",
                     file.path, port.name);
  if (ElementType type = file.tensor.getElementType(); type != port.type)
    return makeError("{0}: {1}", file.path,
                     explainWrongType(type, "input \"" + port.name + '"', port.type));
  ArrayRef<int64_t> shape = file.tensor.getShape();
  auto mismatch = [&](const Twine &detail) {
    return makeError("{0}: the file has the shape {1} but input \"{2}\" is {3}{4}", file.path,
                     toString(toShape(shape)), port.name, toString(port.shape), detail.str());
  };
  if (shape.size() != port.shape.size())
    return mismatch(shape.size() + 1 == port.shape.size() &&
                            port.shape[0].getConstant().value_or(1) == 1
                        ? "; their ranks differ, and array[None] would add a batch axis"
                        : "; their ranks differ");
  for (auto [axis, size, extent] : llvm::enumerate(shape, port.shape)) {
    if (extent.isConstant() && extent != size)
      return mismatch(
          "; they differ on axis " + Twine(axis) +
          (fitsTransposed(shape, port.shape) ? ", so the array may need transposing" : ""));
    if (StringRef symbol = extent.getSymbol(); !symbol.empty())
      if (int64_t bound = dims.emplace(symbol, size).first->second; bound != size)
        return mismatch(", and an earlier axis has made " + symbol + " " + Twine(bound));
  }
  return llvm::Error::success();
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
    else if (argument == **name + "=")
      return makeError("input \"{0}\" has no file; write --input {0}=FILE, with no space", **name);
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
    if (llvm::Error error = readValueFile(path).moveInto(given[name]))
      return error;
  return given;
}

llvm::Expected<DimBindings> checkInputs(ArrayRef<Port> ports, const GivenInputs &given) {
  DimBindings dims;
  for (const Port &port : ports)
    if (auto file = given.find(port.name); file != given.end())
      if (llvm::Error error = checkInput(port, file->second, dims))
        return error;
  return dims;
}

int64_t resolveExtent(const Expr &extent, const DimBindings &dims) {
  Expr value = extent.substitute([&](const Atom &atom) -> std::optional<Expr> {
    auto bound = dims.find(atom.name);
    return bound == dims.end() ? std::nullopt : std::optional<Expr>(bound->second);
  });
  return std::max<int64_t>(value.getConstantTerm(), 0);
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
        file != given.end() ? file->second.tensor
        : port.initial
            ? *port.initial
            : HostTensor(port.type, llvm::map_to_vector(port.shape, [&](const Expr &extent) {
                           return resolveExtent(extent, *dims);
                         })));
  }
  return tensors;
}

std::string describeInputs(ArrayRef<Port> ports, ArrayRef<HostTensor> inputs) {
  SmallVector<std::string> parts;
  for (auto [port, input] : llvm::zip_equal(ports, inputs))
    parts.push_back(port.name + ": " + describeType(input));
  return parts.empty() ? "none" : llvm::join(parts, ", ");
}

} // namespace tenon
