// The description of a model that its object carries: schemas/module.fbs.
#pragma once

#include "compiler/codegen/model/Model.h"

namespace tenon {

/// What only the machine code tells, in bytes.
struct FirmwareSizes {
  int64_t flash = 0;
  std::optional<int64_t> stack;
  SmallVector<int64_t> kernels;
};

std::vector<uint8_t> buildMetadata(const Model &model, const FirmwareSizes *firmware = nullptr);

/// Only what the runtime needs to write checkpoints, which for most models is no bytes at all.
std::vector<uint8_t> buildLeastMetadata(const Model &model);

} // namespace tenon
