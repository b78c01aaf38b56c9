// Both files are those of runtime/web, followed by what describes the model. Text from a model
// appears only in string literals, and never in a comment or as the key of an object literal.
#include "compiler/emit/web/Script.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/emit/web/WebFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

/// A literal in ASCII, which survives any charset that a server claims, and a <script> around it.
std::string quote(StringRef text) {
  SmallVector<llvm::UTF16> units;
  llvm::convertUTF8ToUTF16String(llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text),
                                 units);
  std::string literal;
  llvm::raw_string_ostream stream(literal);
  for (llvm::UTF16 unit : units)
    if (unit >= ' ' && unit <= '~' && !StringRef("\"\\<").contains(char(unit)))
      stream << char(unit);
    else
      stream << "\\u" << llvm::format_hex_no_prefix(unit, 4);
  return '"' + literal + '"';
}

/// In the form that bundlers know as a reference to an asset.
std::string locate(StringRef file) {
  if (file.empty())
    return "undefined";
  std::string path = "./";
  for (char byte : file)
    path += llvm::isAlnum(byte) || StringRef("-._").contains(byte)
                ? std::string(1, byte)
                : "%" + llvm::toHex(StringRef(&byte, 1));
  return "new URL(" + quote(path) + ", import.meta.url)";
}

/// Each extent as a number, or else as `spell` has its formula.
std::string listExtents(const Port &port, llvm::function_ref<std::string(const Expr &)> spell) {
  auto extents = llvm::map_to_vector(port.getRealShape(), [&](const Expr &extent) {
    std::optional<int64_t> fixed = extent.getConstant();
    return fixed ? std::to_string(*fixed) : spell(extent);
  });
  return "[" + llvm::join(extents, ", ") + "]";
}

std::vector<Port> listStates(const Interface &interface) {
  std::vector<Port> ports;
  ports.reserve(interface.states.size());
  for (const State &state : interface.states)
    ports.push_back(state.port);
  return ports;
}

void writePorts(StringRef role, ArrayRef<Port> ports, llvm::raw_ostream &stream) {
  stream << "export const " << role << " = freeze([\n";
  for (const Port &port : ports) {
    stream << "  { name: " << quote(port.name) << ", type: " << quote(getName(port.type))
           << ", shape: " << listExtents(port, [](const Expr &extent) {
                std::string list = toString(ShapeRef(extent));
                StringRef name = extent.getSymbol();
                return quote(name.empty() ? StringRef(list).drop_front().drop_back() : name);
              });
    if (port.isInContext())
      stream << ", unbounded: true";
    if (!port.labels.empty())
      stream << ", labels: [" << llvm::join(llvm::map_range(port.labels, quote), ", ") << "]";
    stream << " },\n";
  }
  stream << "]);\n";
}

/// `typeOf` names the generic type for a port.
void writeMembers(StringRef name, ArrayRef<Port> ports,
                  llvm::function_ref<StringRef(const Port &)> typeOf, bool hasShapes,
                  llvm::raw_ostream &stream) {
  stream << "\nexport interface " << name << " {\n";
  llvm::StringSet<> written;
  for (const Port &port : ports) {
    if (!written.insert(port.name).second)
      continue;
    stream << "  " << quote(port.name) << ": " << typeOf(port) << "<" << quote(getName(port.type));
    if (hasShapes)
      stream << ", " << listExtents(port, [](const Expr &) { return std::string("number"); });
    stream << ">;\n";
  }
  stream << "}\n";
}

constexpr StringRef notice = "// Written by tenon compile. Do not edit.\n";

} // namespace

llvm::Error checkWebNames(const Interface &interface) {
  std::vector<Port> states = listStates(interface);
  for (ArrayRef<Port> ports :
       {ArrayRef(interface.inputs), ArrayRef(interface.outputs), ArrayRef(states)}) {
    llvm::StringMap<StringRef> names;
    for (const Port &port : ports)
      if (auto entry = names.try_emplace(quote(port.name), port.name).first;
          entry->second != port.name)
        return makeError("two tensors would both be {0} in JavaScript, since their names are not "
                         "UTF-8; rename them",
                         entry->first());
  }
  return llvm::Error::success();
}

void writeWebScript(const Interface &interface, const WebPackage &package,
                    llvm::raw_ostream &stream) {
  stream << notice;
  for (const char *file : {"errors.js", "files.js", "tensors.js", "core.js"})
    stream << '\n' << findWebFile(file);
  if (package.isOnGpu)
    stream << '\n' << findWebFile("queue.js");
  stream << '\n' << findWebFile(package.isOnGpu ? "webgpu.js" : "cpu.js") << '\n';
  writePorts("inputs", interface.inputs, stream);
  writePorts("outputs", interface.outputs, stream);
  writePorts("states", listStates(interface), stream);
  stream << "const compiled = {\n"
         << "  descriptor: " << quote(interface.name + "_module") << ",\n"
         << "  identity: " << quote(package.identity) << ",\n"
         << "  wasm: " << locate(package.binaryFile) << ",\n"
         << "  relaxedWasm: " << locate(package.relaxedFile) << ",\n"
         << "  weights: " << locate(package.weightsFile) << ",\n"
         << "  weightsSize: " << package.weightsFileSize << ",\n};\n";
}

void writeWebTypes(const Interface &interface, const WebPackage &package,
                   llvm::raw_ostream &stream) {
  stream << notice << '\n'
         << findWebFile("common.d.ts") << '\n'
         << findWebFile(package.isOnGpu ? "webgpu.d.ts" : "cpu.d.ts");
  auto typeOfInput = [](const Port &port) -> StringRef {
    auto isDynamic = [](const Expr &extent) { return !extent.getConstant(); };
    return llvm::count_if(port.shape, isDynamic) > 1 ? "ShapedInput" : "Input";
  };
  auto tensor = [](const Port &) -> StringRef { return "Tensor"; };
  writeMembers("Inputs", interface.inputs, typeOfInput, /*hasShapes=*/false, stream);
  writeMembers("Outputs", interface.outputs, tensor, /*hasShapes=*/true, stream);
  writeMembers("States", listStates(interface), tensor, /*hasShapes=*/true, stream);
}

} // namespace tenon
