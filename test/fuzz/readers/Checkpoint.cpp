// The target for checkpoints, which both the training library and the compiler read.
#include "compiler/driver/Checkpoint.h"
#include "compiler/dialect/Constants.h"
#include "runtime/grad/CheckpointFormat.h"
#include "test/fuzz/readers/Trees.h"
#include "test/unit/tape/Fixture.h"

#include "schemas/checkpoint_generated.h"

namespace tenon::fuzz {
namespace {

/// The tape has the parameters of the golden checkpoint.
void loadOntoTape(StringRef contents) {
  test::TestTape tape;
  const uint16_t halves[3] = {};
  const double scale = 0;
  Variable weight = tape.weightOf(tape.add(test::cellModule));
  tape.parameter("half", tenon_tensor_view(halves, TENON_F16, 2, test::Shape{3, 1}.data()));
  tape.parameter("scale", view(&scale, {}));
  tape.parameter("empty", test::viewOf({}, {0, 4}));

  test::Floats before = tape.value(weight);
  if (runtime::restoreCheckpoint(*tape.get(), contents, "file", nullptr) != TENON_OK)
    return expect(tape.message().starts_with("file: ") && tape.value(weight) == before,
                  "a failure has a message and changes nothing");
  tenon_adamw settings = TENON_ADAMW_INIT;
  tape.addGradient(weight, before.data());
  std::ignore = tenon_adamw_step(tape.get(), &weight, 1, &settings);
}

/// As Python does, which has no tape to compare the entries with.
void decodeEntries(StringRef contents) {
  static const runtime::Crc32 checksum;
  runtime::CheckpointFile file(contents);
  for (int32_t index = 0; !file.fault && index < file.count + file.stateDictCount; ++index) {
    runtime::StoredParameter stored;
    runtime::CheckpointEntry entry;
    if (file.read(index, stored) && file.decode(stored, checksum, entry))
      expect(entry.value.data() + entry.value.size() <= contents.end(), "a value is in the file");
  }
}

void bakeIntoModel(StringRef contents) {
  static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<TenonDialect>();
  Location location = mlir::UnknownLoc::get(&context);
  mlir::OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
  createConstant(builder, location, HostTensor(ElementType::F32, {2})).setWeight("w");
  std::string path = putInFile(contents);
  StateDict model;
  llvm::Expected<SavedWeights> saved = SavedWeights::read(path, "cell");
  if (llvm::Error error = saved ? saved->bakeInto(*module, model).takeError() : saved.takeError())
    expectExplained(std::move(error), path);
}

} // namespace

TreeFormat &getFormat(StringRef) {
  static FlatFormat format("checkpoint.fbs", /*hasSizePrefix=*/true,
                           checkpoint::VerifySizePrefixedCheckpointBuffer);
  return format;
}

} // namespace tenon::fuzz

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  tenon::fuzz::loadOntoTape({data, size});
  tenon::fuzz::decodeEntries({data, size});
  tenon::fuzz::bakeIntoModel({data, size});
  return 0;
}
