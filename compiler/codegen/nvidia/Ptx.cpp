#include "compiler/codegen/nvidia/Ptx.h"

#include "compiler/codegen/scalar/Predication.h"

#include <llvm/IR/InlineAsm.h>

namespace nereid::codegen {
namespace {

using llvm::Value;

char constraintOf(llvm::Type *type) {
  if (type->isPointerTy())
    return type->getPointerAddressSpace() == kSharedSpace ? 'r' : 'l';
  switch (type->getPrimitiveSizeInBits()) {
  case 1:
    return 'b';
  case 16:
    return 'h';
  case 32:
    return type->isFloatTy() ? 'f' : 'r';
  default:
    return type->isDoubleTy() ? 'd' : 'l';
  }
}

std::string registers(unsigned first, unsigned count) {
  std::string list;
  for (unsigned i = 0; i < count; ++i)
    list += (i ? ",$" : "$") + std::to_string(first + i);
  return list;
}

std::string braced(const std::string &list, unsigned count) {
  return count == 1 ? list : "{" + list + "}";
}

} // namespace

std::string Ptx::name(Value *input) { return names(input); }

std::string Ptx::names(llvm::ArrayRef<Value *> values) {
  std::string list = registers(resultTypes.size() + arguments.size(), values.size());
  arguments.append(values.begin(), values.end());
  return list;
}

Ptx &Ptx::literal(const llvm::Twine &operand) {
  text += ((hasOperand ? ", " : " ") + operand).str();
  hasOperand = true;
  return *this;
}

Ptx &Ptx::results(llvm::Type *type, unsigned count) {
  resultTypes.assign(count, type);
  return literal(braced(registers(0, count), count));
}

Ptx &Ptx::results(llvm::ArrayRef<Value *> initial) {
  return tie(initial).literal(braced(registers(0, initial.size()), initial.size()));
}

Ptx &Ptx::tie(llvm::ArrayRef<Value *> values) {
  tied.assign(values.begin(), values.end());
  for (Value *value : values)
    resultTypes.push_back(value->getType());
  return *this;
}

Ptx &Ptx::input(Value *value) {
  if (auto *constant = llvm::dyn_cast<llvm::ConstantInt>(value))
    return literal(std::to_string(constant->getZExtValue()));
  return literal(name(value));
}

Ptx &Ptx::inputs(llvm::ArrayRef<Value *> values) {
  return literal(braced(names(values), values.size()));
}

Ptx &Ptx::address(Value *pointer, uint32_t offset) {
  return literal("[" + name(pointer) + (offset ? "+" + std::to_string(offset) : "") + "]");
}

Ptx &Ptx::tensor(Value *map, llvm::ArrayRef<Value *> coordinates) {
  std::string first = name(map);
  return literal("[" + first + ", {" + names(coordinates) + "}]");
}

Ptx &Ptx::again() {
  text += ";\n\t" + opcode;
  hasOperand = false;
  writesEarly = true;
  return literal(braced(registers(0, resultTypes.size()), resultTypes.size()));
}

Ptx &Ptx::convergent() {
  isConvergent = true;
  return *this;
}

Ptx &Ptx::enclose(llvm::StringRef before, llvm::StringRef after) {
  text = ("{" + before + " " + text).str();
  ending = ("; " + after + "}").str();
  return *this;
}

Scalars Ptx::emit(Value *predicate) {
  if (!isAlways(predicate))
    text = "@" + name(predicate) + " " + text;
  if (!text.empty())
    text += ending;

  std::string constraints;
  for (llvm::Type *type : resultTypes)
    constraints += std::string(writesEarly ? "=&" : "=") + constraintOf(type) + ',';
  for (Value *argument : arguments)
    constraints += {constraintOf(argument->getType()), ','};
  for (unsigned i = 0; i < tied.size(); ++i)
    constraints += std::to_string(i) + ",";
  constraints += "~{memory}";
  arguments.append(tied);

  llvm::Type *result = resultTypes.empty() ? builder.getVoidTy()
                       : resultTypes.size() == 1
                           ? resultTypes[0]
                           : llvm::StructType::get(builder.getContext(), resultTypes);
  auto types = llvm::map_to_vector(arguments, [](Value *value) { return value->getType(); });
  auto *signature = llvm::FunctionType::get(result, types, /*isVarArg=*/false);
  llvm::CallInst *call = builder.CreateCall(
      llvm::InlineAsm::get(signature, text, constraints, /*hasSideEffects=*/true), arguments);
  call->setDoesNotThrow();
  if (isConvergent)
    call->setConvergent();

  if (resultTypes.size() == 1)
    return {call};
  Scalars values;
  for (unsigned i = 0; i < resultTypes.size(); ++i)
    values.push_back(builder.CreateExtractValue(call, i));
  return values;
}

} // namespace nereid::codegen
