// Builtins that are written in C++. The prelude declares each one, with its parameters and
// defaults, as `@native def name(...): ...`.
#pragma once

#include "compiler/frontend/eval/Evaluator.h"

namespace nereid::frontend {

/// The arguments of one call, in the order of the declaration. An accessor that finds the wrong
/// kind of value fails, naming the parameter, and gives a harmless default.
class Call {
public:
  Call(Evaluator &evaluator, const Function &function, const Objects &arguments)
      : evaluator(evaluator), function(function), arguments(arguments) {}

  Object run();

  const Object &operator[](size_t index) const { return arguments[index]; }
  bool failed() const { return evaluator.hasFailed(); }
  /// Only for the builtins of `tensorNatives`.
  TensorBuilder &builder() const { return *evaluator.tensors(); }

  Object expected(size_t index, const llvm::Twine &what, const Object &found);
  int64_t integer(size_t index) { return integerOf(index, arguments[index]); }
  bool flag(size_t index);
  llvm::StringRef string(size_t index);
  /// The position of the argument among `options`. None is the first.
  size_t choice(size_t index, llvm::ArrayRef<llvm::StringRef> options);
  DType dtype(size_t index);
  /// One integer, a sequence of them, or a `*args` that holds one such sequence.
  Shape integers(size_t index);
  /// Counts from the end if negative.
  unsigned axis(size_t index, size_t rank);
  Operand operand(size_t index) { return operandOf(index, arguments[index]); }
  Operand operandOf(size_t index, const Object &value);
  Tensor tensor(size_t index) { return builder().materialize(operand(index)); }
  Tensor optionalTensor(size_t index) {
    return arguments[index].isNone() ? Tensor() : tensor(index);
  }
  /// A sequence of tensors, or one.
  TensorBuilder::Tensors tensorsOf(size_t index, const Object &value);

  Evaluator &evaluator;

private:
  int64_t integerOf(size_t index, const Object &value);

  const Function &function;
  const Objects &arguments;
};

struct NamedNative {
  llvm::StringLiteral name;
  Native run;
};

/// Those that work on constants, anywhere.
llvm::ArrayRef<NamedNative> constantNatives();
/// Those that stand for Python's libraries.
llvm::ArrayRef<NamedNative> hostNatives();
/// Those that build ops, and so need a kernel.
llvm::ArrayRef<NamedNative> tensorNatives();

Native findNative(llvm::StringRef name);

} // namespace nereid::frontend
