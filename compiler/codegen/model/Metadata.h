// The description of a model that its object carries: schemas/module.fbs.
#pragma once

#include "compiler/codegen/model/Model.h"

namespace tenon {

std::vector<uint8_t> buildMetadata(const Model &model);

} // namespace tenon
