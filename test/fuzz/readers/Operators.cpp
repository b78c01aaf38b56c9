// The target for the files of --operators. Each is given to a few models that use "Own".
#include "test/fuzz/readers/Trees.h"

#include "schemas/onnx.pb.h"

namespace tenon::fuzz {
namespace {

constexpr int floatType = 1, int32Type = 6;

/// The shape is [n, extents...].
void addInput(onnx::GraphProto &graph, const char *name, int type, llvm::ArrayRef<int> extents) {
  onnx::ValueInfoProto &input = *graph.add_input();
  input.set_name(name);
  onnx::TypeProto::Tensor &tensor = *input.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type);
  tensor.mutable_shape()->add_dim()->set_dim_param("n");
  for (int extent : extents)
    tensor.mutable_shape()->add_dim()->set_dim_value(extent);
  graph.mutable_node(0)->add_input(name);
}

/// Each has more than the one before: an attribute, and then a second input and output.
std::vector<std::string> makeCallers() {
  onnx::ModelProto model;
  model.add_opset_import()->set_version(21);
  onnx::GraphProto &graph = *model.mutable_graph();
  onnx::NodeProto &node = *graph.add_node();
  node.set_op_type("Own");
  node.set_domain("local");
  auto addOutput = [&](const char *name) {
    node.add_output(name);
    graph.add_output()->set_name(name);
  };
  addInput(graph, "x", floatType, {6});
  addOutput("y");
  std::vector callers{model.SerializeAsString()};

  node.add_attribute()->set_name("count");
  node.mutable_attribute(0)->set_i(3);
  callers.push_back(model.SerializeAsString());

  addInput(graph, "indices", int32Type, {});
  addOutput("z");
  callers.push_back(model.SerializeAsString());
  return callers;
}

} // namespace

TreeFormat &getFormat(llvm::StringRef) {
  static TreeFormat format;
  return format;
}

} // namespace tenon::fuzz

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const std::vector<std::string> callers = tenon::fuzz::makeCallers();
  for (const std::string &caller : callers)
    tenon::fuzz::compileModel(caller, llvm::StringRef(data, size));
  return 0;
}
