// The TorchScript exporter gives a weight that it has computed a name such as "onnx::Conv_12", and
// turns one that equals an earlier weight into an Identity of that.
#include "compiler/dialect/Constants.h"
#include "compiler/import/onnx/ExportAudits.h"

namespace tenon::onnx {
namespace {

bool isNumbered(StringRef name) {
  StringRef stem = name.rtrim("0123456789");
  return stem.size() < name.size() &&
         (stem.empty() || stem == "_v_" || (stem.starts_with("onnx::") && stem.ends_with("_")));
}

/// The name that a node's input 1 most likely had: "layer1.0.conv1.weight" for
/// "/layer1/layer1.0/conv1/Conv". Empty if the node does not tell.
std::string guessParameter(const NodeProto &node) {
  StringRef type = node.op_type(), name = node.name();
  bool isRecurrent = llvm::is_contained({"GRU", "LSTM", "RNN"}, type);
  if (!name.consume_front("/") ||
      (!isRecurrent && !llvm::is_contained({"Conv", "ConvTranspose", "MatMul", "PRelu"}, type)))
    return "";
  SmallVector<StringRef> scopes;
  name.split(scopes, '/');
  scopes.back() = isRecurrent ? "weight_ih_l0" : "weight";
  SmallVector<StringRef> path;
  for (StringRef scope : scopes) {
    // A member of a Sequential repeats the name of that.
    if (!path.empty() && scope.starts_with((path.back() + ".").str()))
      path.pop_back();
    path.push_back(scope);
  }
  return llvm::join(path, ".");
}

/// A matrix's shape and a thousand or so of its elements, which are those of its transpose if that
/// `isTransposed`.
std::string sample(ConstantOp weight, bool isTransposed) {
  constexpr int64_t samplesPerAxis = 32;
  HostTensor matrix = getTensor(weight);
  int64_t rows = matrix.getShape()[isTransposed], columns = matrix.getShape()[!isTransposed];
  size_t width = getByteSize(matrix.getElementType());
  std::string text = llvm::formatv("{0} {1} ", rows, columns);
  for (int64_t row = 0; row < rows && columns; row += rows / samplesPerAxis + 1)
    for (int64_t column = 0; column < columns; column += columns / samplesPerAxis + 1)
      text.append(matrix.getData() +
                      width * (isTransposed ? column * rows + row : row * columns + column),
                  width);
  return text;
}

void findFolded(const GraphProto &graph, const DataFlow &flow, ExportFindings &findings) {
  llvm::StringMap<StringRef> transposes;
  llvm::StringSet<> names;
  for (const TensorProto &tensor : graph.initializer())
    names.insert(tensor.name());
  for (const TensorProto &tensor : graph.initializer()) {
    StringRef name = tensor.name();
    ConstantOp weight = flow.getWeight(name);
    if (!weight || !flow.isFloat(name) || !isNumbered(name))
      continue;
    bool isFilter = false;
    SmallVector<std::string> lost;
    for (const DataFlow::Vertex *reader : flow.getReaders(name)) {
      isFilter |= StringRef(reader->node->op_type()).starts_with("Conv");
      if (reader->reads.size() > 1 && reader->reads[1] == name)
        lost.push_back(guessParameter(*reader->node));
    }
    std::string cause = (changedWeightPrefix +
                         (isFilter ? "folded a batch norm or another step into a parameter, and "
                                     "renamed it \""
                                   : "transposed or folded a parameter, and renamed it \"") +
                         name + "\"")
                            .str();
    findings.blame(name, cause);
    for (const std::string &guess : lost)
      if (!names.contains(guess))
        findings.blameParameter(guess, cause);
    if (rankOf(weight) == 2)
      transposes[sample(weight, /*isTransposed=*/true)] = name;
  }
  for (const TensorProto &tensor : graph.initializer()) {
    ConstantOp weight = flow.getWeight(tensor.name());
    if (!weight || rankOf(weight) != 2 || transposes.empty())
      continue;
    if (StringRef copy = transposes.lookup(sample(weight, /*isTransposed=*/false)); !copy.empty())
      findings.blame(tensor.name(), changedWeightPrefix + "untied \"" + tensor.name() +
                                        "\" from its transpose, which it folded into \"" + copy +
                                        "\"");
  }
}

void findMerged(const DataFlow &flow, ExportFindings &findings) {
  for (const DataFlow::Vertex &vertex : flow.getVertices()) {
    // The model's own nodes have the names of their modules, which start with a slash.
    if (!vertex.isLive || vertex.node->op_type() != "Identity" || vertex.reads.size() != 1 ||
        vertex.results.size() != 1 || StringRef(vertex.node->name()).starts_with("/"))
      continue;
    StringRef kept = vertex.reads[0], lost = vertex.results[0];
    if (!flow.getWeight(kept) || !flow.isFloat(kept))
      continue;
    auto readsAsParameter = [&](const DataFlow::Vertex *reader) {
      return llvm::any_of(llvm::enumerate(reader->node->input()), [&](const auto &input) {
        return input.value() == lost && !isStatisticInput(*reader->node, input.index());
      });
    };
    if (llvm::none_of(flow.getReaders(lost), readsAsParameter))
      continue;
    findings.blame(kept, describeMerge(lost, kept));
    findings.blameParameter(lost, describeMerge(lost, kept));
  }
}

} // namespace

void auditTorchScript(const GraphProto &graph, const DataFlow &flow, ExportFindings &findings) {
  findFolded(graph, flow, findings);
  findMerged(flow, findings);
}

} // namespace tenon::onnx
