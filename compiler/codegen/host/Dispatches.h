// What an object for a GPU has in place of machine code for its kernels: their sources, and calls
// that hand them to the runtime. tenon/device_abi.h has the layouts.
#pragma once

#include "compiler/codegen/host/HostBuilder.h"

namespace tenon {

/// The fields of a tenon_binding: region, offset and size.
using Binding = std::array<llvm::Value *, 3>;

/// `port` is null unless the tensor is an argument or a result.
Binding emitBinding(HostBuilder &builder, const Model &model, Value tensor, const PortPlace *port);

// These take the tenon_dispatcher, and return from the function if it fails.

void emitDispatches(HostBuilder &builder, const Model &model, LaunchOp launch,
                    llvm::Value *dispatcher, llvm::function_ref<Binding(Value)> getBinding);
/// The first element of a tensor, once the device has computed it.
llvm::Value *emitDeviceRead(HostBuilder &builder, llvm::Value *dispatcher, const Binding &tensor,
                            llvm::Type *type);
/// Gives its memory to the arena that waits for `size`.
void emitDeviceReservation(HostBuilder &builder, llvm::Value *dispatcher, Operation *size,
                           const Offsets::Measures &arena);
/// Brings `bytes` of a tensor to the context, as the output at `position` among the buffers.
void emitDelivery(HostBuilder &builder, llvm::Value *dispatcher, const Binding &tensor,
                  const Expr &bytes, size_t position);

/// tenon_module.device
llvm::Constant *emitDeviceProgram(llvm::Module &module, const Model &model);

} // namespace tenon
