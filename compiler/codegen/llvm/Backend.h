// The last steps: kernels in scf, vector and arith become LLVM IR, and LLVM IR becomes an object.
// Each call is safe beside others on other modules and LLVM contexts.
#pragma once

#include "compiler/codegen/llvm/Stack.h"
#include "compiler/target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace tenon {

/// Adds the dialects and translations that `translateKernels` needs.
void registerBackend(mlir::DialectRegistry &registry);

/// Leaves only the LLVM dialect in such a module as `translateKernels` takes.
llvm::LogicalResult convertKernels(mlir::ModuleOp kernels);

/// Consumes a module of llvm.func ops whose bodies mix the scf, vector, arith, math and llvm
/// dialects. The result has the triple and its data layout.
llvm::Expected<std::unique_ptr<llvm::Module>>
translateKernels(mlir::ModuleOp kernels, const llvm::Triple &triple, llvm::LLVMContext &context);

/// Makes `function` compile for `target`; one module can mix targets of one triple.
void setTarget(llvm::Function &function, const Target &target);

/// Refuses a calling convention that `target` cannot have. An empty `abi` is the default.
llvm::Error checkAbi(llvm::StringRef abi, const Target &target);
/// For a module that has been optimized, since that is done for the baseline CPU.
void setAbi(llvm::Module &module, llvm::StringRef abi);

/// The clean-up that already vectorized and unrolled kernels need.
void optimizeModule(llvm::Module &module);

/// Writes an object file, or assembly text. `variants` are all that the model is compiled for.
/// Any `frames` get those of the module's functions.
llvm::Error emitMachineCode(llvm::Module &module, llvm::raw_pwrite_stream &stream, bool asText,
                            llvm::ArrayRef<Target> variants = {}, StackFrames *frames = nullptr);

} // namespace tenon
