#include "compiler/frontend/builtins/Native.h"

#include "compiler/frontend/syntax/Literals.h"

using llvm::StringRef;
using llvm::Twine;

namespace nereid::frontend {

using Kind = Object::Kind;

Native findNative(StringRef name) {
  for (llvm::ArrayRef<NamedNative> table : {constantNatives(), hostNatives(), tensorNatives()})
    for (const NamedNative &native : table)
      if (native.name == name)
        return native.run;
  return nullptr;
}

Object Call::run() {
  for (const Object &argument : arguments)
    if (!evaluator.checkKnown(argument))
      return {};
  if (!evaluator.tensors() &&
      llvm::is_contained(llvm::map_range(tensorNatives(), std::mem_fn(&NamedNative::run)),
                         function.native))
    return evaluator.fail("'" + function.definition->name.ltrim('_') +
                          "' can only be used in a kernel");
  Object result = function.native(*this);
  return failed() ? Object() : result;
}

Object Call::expected(size_t index, const Twine &what, const Object &found) {
  bool needsConstant = found.isTensor() && StringRef(what.str()).contains("compile-time");
  return evaluator.fail(
      "'" + function.definition->name.ltrim('_') + "' expects " + what + " for '" +
          function.definition->parameters[index].name + "', but got " + describe(found) +
          (needsConstant ? "; a parameter or variable is a constant only if it is "
                           "annotated ': tl.constexpr'"
                         : ""),
      "TypeError");
}

int64_t Call::integerOf(size_t index, const Object &value) {
  if (value.isInteger() && fits(value.integer(), ScalarType::I64))
    return static_cast<int64_t>(value.integer());
  expected(index, value.isInteger() ? "an integer of 64 bits" : "a compile-time integer", value);
  return 1;
}

bool Call::flag(size_t index) {
  if (arguments[index].isTensor())
    expected(index, "a compile-time bool", arguments[index]);
  return evaluator.truth(arguments[index]);
}

StringRef Call::string(size_t index) {
  if (arguments[index].is(Kind::String))
    return arguments[index].string();
  expected(index, "a string", arguments[index]);
  return "";
}

size_t Call::choice(size_t index, llvm::ArrayRef<StringRef> options) {
  if (arguments[index].isNone())
    return 0;
  if (const auto *match = llvm::find(options, string(index)); match != options.end())
    return match - options.begin();
  expected(index, "one of " + llvm::join(llvm::map_range(options, quote), ", "), arguments[index]);
  return 0;
}

DType Call::dtype(size_t index) {
  if (!arguments[index].is(Kind::DType))
    expected(index, "a dtype such as tl.float32", arguments[index]);
  return arguments[index].dtype();
}

Shape Call::integers(size_t index) {
  const Object *list = &arguments[index];
  if (list->items().size() == 1 && (*list)[0].isSequence())
    list = &(*list)[0];
  Shape values;
  for (const Object &item : list->isSequence() ? list->items() : *list)
    values.push_back(integerOf(index, item));
  return values;
}

unsigned Call::axis(size_t index, size_t rank) {
  auto count = static_cast<int64_t>(rank);
  if (int64_t value = integer(index); value >= -count && value < count)
    return (value + count) % count;
  evaluator.fail("there is no axis " + format(arguments[index]) + " in a value with " +
                 Twine(rank) + (rank == 1 ? " dimension" : " dimensions"));
  return 0;
}

Operand Call::operandOf(size_t index, const Object &value) {
  if (value.isTensor() || value.isNumber())
    return value.operand();
  expected(index, "a tensor or a number", value);
  return Tensor();
}

TensorBuilder::Tensors Call::tensorsOf(size_t index, const Object &value) {
  TensorBuilder::Tensors tensors;
  for (const Object &item : value.isSequence() ? value.items() : value)
    tensors.push_back(builder().materialize(operandOf(index, item)));
  return tensors;
}

} // namespace nereid::frontend
