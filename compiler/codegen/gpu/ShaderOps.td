// What a GPU kernel needs beyond scalar `arith`, `math` and `scf`. A shader is a func.func without
// arguments that every thread of every workgroup runs.
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Shader_Dialect : Dialect {
  let name = "shader";
  let cppNamespace = "::tenon::gpu";
}

class Shader_Op<string mnemonic, list<Trait> traits = []> : Op<Shader_Dialect, mnemonic, traits>;

class Shader_NumberOp<string mnemonic> : Shader_Op<mnemonic, [Pure]> {
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Shader_GroupOp : Shader_NumberOp<"group"> {
  let summary = "The number of the workgroup";
}

def Shader_ThreadOp : Shader_NumberOp<"thread"> {
  let summary = "The number of the thread in its workgroup";
}

def Shader_ParameterOp : Shader_NumberOp<"parameter"> {
  let summary = "A value that the host computes for each dispatch";
  let arguments = (ins I64Attr:$position);
  let assemblyFormat = "$position attr-dict `:` type($result)";
}

def Shader_CallOp : Shader_Op<"call", [Pure]> {
  let summary = "A function of the WGSL library, on the bits of floats";
  let arguments = (ins StrAttr:$callee, Variadic<I32>:$arguments);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = "$callee `(` $arguments `)` attr-dict `:` type($result)";
}

// An access moves 1, 2, 4, 8 or 16 bytes of scalars of one type, and `index + displacement` counts
// in units of that size. `memory` is the number of a binding, or -1 for the workgroup's own.

class Shader_ReadOp<string mnemonic, list<Trait> traits> : Shader_Op<mnemonic, traits> {
  let arguments = (ins SI64Attr:$memory, AnySignlessInteger:$index, SI64Attr:$displacement);
  let results = (outs Variadic<AnyType>:$values);
  let assemblyFormat =
      "$memory `[` $index `+` $displacement `]` attr-dict `:` type($index) `->` type($values)";
}

def Shader_FetchOp : Shader_ReadOp<"fetch", [NoMemoryEffect]> {
  let summary = "Reads what does not change during the dispatch";
}

def Shader_LoadOp : Shader_ReadOp<"load", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads what the workgroup may have written";
}

def Shader_StoreOp : Shader_Op<"store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes exactly the bytes of its values";
  let arguments = (ins SI64Attr:$memory, AnySignlessInteger:$index, SI64Attr:$displacement,
                       Variadic<AnyType>:$values);
  let assemblyFormat = [{
    $memory `[` $index `+` $displacement `]` `,` $values attr-dict `:` type($index) `,` type($values)
  }];
}

def Shader_RaiseOp : Shader_Op<"raise"> {
  let summary = "Makes an unsigned word at least `value`, atomically";
  let arguments = (ins SI64Attr:$memory, AnySignlessInteger:$index, I32:$value);
  let assemblyFormat = "$memory `[` $index `]` `,` $value attr-dict `:` type($index)";
}

def Shader_BarrierOp : Shader_Op<"barrier"> {
  let summary = "Waits for the whole workgroup, and for what it has written to its own memory";
  let assemblyFormat = "attr-dict";
}

def Shader_FaultOp : Shader_Op<"fault"> {
  let summary = "Reports an index that is out of range, given as two halves, and carries on";
  let arguments = (ins I32:$low, I32:$high, I32:$extent);
  let assemblyFormat = "$low `,` $high `,` $extent attr-dict";
}
