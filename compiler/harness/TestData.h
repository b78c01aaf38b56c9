// ONNX's layout of test data: folders of input_K.pb and output_K.pb.
#pragma once

#include "compiler/harness/Inputs.h"

namespace tenon {

struct DataSet {
  /// A sequence is one of the inputs, but its tensors are an output each.
  std::vector<TensorFile> inputs, outputs;
};

/// `folder` itself if it is a data set, or else those of its subfolders that are, in order.
llvm::Expected<std::vector<std::string>> findDataSets(StringRef folder);
/// The files may also be .npy.
llvm::Expected<DataSet> readDataSet(StringRef folder);

/// The file for each of `names`: by the names in the files if they have them all, else in order.
/// `kind` is "input" or "output".
llvm::Expected<std::vector<TensorFile>> matchFiles(StringRef folder, ArrayRef<TensorFile> files,
                                                   ArrayRef<std::string> names, StringRef kind);

} // namespace tenon
