// Prints shaders in a language of the C family. A language supplies its spelling of types, of the
// ops that differ, and of memory.
#pragma once

#include "compiler/codegen/gpu/Shaders.h"

#include "llvm/Support/FormatVariadic.h"

namespace tenon::gpu {

/// How to spell an op, by its name. Integers have no sign, and are held as unsigned ones. In the
/// text, `$N` is operand N as it is held, `%N` the same widened to at least 32 bits, and `#N` that
/// with a sign.
struct Spelling {
  llvm::StringLiteral op, text;
};

class Printer {
public:
  virtual ~Printer() = default;
  std::string print(FuncOp function);
  /// What the shaders printed so far need before them.
  virtual std::string getPrelude() const { return ""; }

protected:
  /// A read or a write of ShaderOps.td.
  struct Access {
    int64_t memory;
    Value index;
    int64_t displacement;
    ValueRange values;
    bool isStore, isRaise = false;

    mlir::Type getType() const { return values[0].getType(); }
    int64_t getBytes() const { return getWidth(values[0]) / 8 * std::ssize(values); }
  };

  /// Everything up to the first statement of the body, and after the last.
  virtual void printHead(StringRef name, ShaderAttr shader, ArrayRef<Access> accesses) = 0;
  virtual void printTail() {}
  virtual void printAccess(const Access &access) = 0;
  /// Whether one invocation may stand for several threads, which then take turns from one barrier
  /// to the next. The language must define the macros EACH_THREAD, PER_THREAD and OWN.
  virtual bool takesTurns() const { return false; }
  /// "type name", in the language's way.
  virtual std::string declare(StringRef name, mlir::Type type, bool isVariable) = 0;
  virtual std::string spellLiteral(mlir::Type type, const llvm::APInt &bits) = 0;
  virtual std::string widen(Value value, bool isSigned) = 0;
  /// Turns the result of arithmetic on widened operands into the form that holds `type`.
  virtual std::string narrow(mlir::Type type, const std::string &text, bool isSigned) = 0;
  virtual std::string getLowWord(Value value) = 0;
  /// The text of an op that the language spells in its own way, or nothing. It is used as it is.
  virtual std::optional<std::string> spellSpecially(Operation *op) = 0;

  static unsigned getWidth(Value value) { return value.getType().getIntOrFloatBitWidth(); }
  static std::optional<StringRef> find(ArrayRef<Spelling> table, Operation *op);
  /// Fills the operands of `op` into `text`.
  std::string expand(StringRef text, Operation *op);
  /// The same, and then narrows an integer result.
  std::string expandArithmetic(StringRef text, Operation *op);
  std::string get(Value value) const { return names.at(value); }
  void define(Value value, const std::string &text);
  std::string createName() { return "v" + std::to_string(nameCount++); }
  /// The shortest digits that give a finite float back.
  static std::string spellDigits(const llvm::APFloat &number);

  template <typename... Arguments>
  void line(const char *format, Arguments &&...arguments) {
    text.append(2 * depth, ' ');
    text += llvm::formatv(false, format, std::forward<Arguments>(arguments)...).str() + "\n";
  }

  std::string text;
  unsigned depth = 0;
  llvm::DenseMap<Value, std::string> names;

private:
  static std::optional<Access> getAccess(Operation *op);
  void printBlock(mlir::Block &block, ValueRange targets);
  void printTurn(ArrayRef<Operation *> ops, ValueRange targets);
  void printEnd(Operation *end, ValueRange targets);
  void printOp(Operation *op);
  void printDefinition(Operation *op);
  void printLookUp(Operation *op);
  void printControlFlow(Operation *op);
  void declareVariables(ValueRange variables, ValueRange initial);
  void assign(ValueRange targets, ValueRange values);
  std::string spell(Operation *op);

  std::string declareVariable(mlir::Type type, const std::string &initial = "");

  unsigned nameCount = 0;
  /// Whether the statements being printed are done once for all the threads that take turns.
  bool isBetweenTurns = false;
};

std::unique_ptr<Printer> createOpenClPrinter();
std::unique_ptr<Printer> createWgslPrinter();

} // namespace tenon::gpu
