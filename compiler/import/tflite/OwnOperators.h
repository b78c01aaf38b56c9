// The custom operators of a TFLite model that the files of --operators define.
#pragma once

#include "compiler/import/onnx/OperatorFiles.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::onnx {
class GraphImporter;
struct Trials;
} // namespace tenon::onnx

namespace tenon::tflite {

/// Each use becomes an ONNX node, with its options for attributes. So one definition serves both
/// formats, whichever way it is written.
class OwnOperators {
public:
  OwnOperators(const File &file, ModelBuilder &model, const onnx::OperatorFiles &files);
  ~OwnOperators();

  /// The row that imports `op`, if the user defines it; else null.
  const Operator *find(const stored::Operator &op) const;

private:
  Results import(Invocation &node);

  const File &file;
  ModelBuilder &model;
  const onnx::OperatorFiles &files;
  std::unique_ptr<onnx::Trials> trials;
  std::unique_ptr<onnx::GraphImporter> importer;
};

} // namespace tenon::tflite
