// The target for Tenon's own graph format, both binary and JSON.
#include "test/fuzz/readers/Trees.h"

#include "schemas/graph_generated.h"

using namespace tenon;

fuzz::TreeFormat &fuzz::getFormat(llvm::StringRef file) {
  static TreeFormat text;
  static FlatFormat binary("graph.fbs", /*hasSizePrefix=*/true,
                           stored::VerifySizePrefixedFileBuffer);
  return file.starts_with("{") ? text : binary;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  fuzz::compileModel({data, size});
  return 0;
}
