#include "compiler/simulator/decode/Decoder.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

namespace nereid::simulator {
namespace {

using llvm::Instruction;

Space spaceOf(unsigned addressSpace) {
  switch (addressSpace) {
  case 0:
    return Space::Generic;
  case 3:
    return Space::Shared;
  case 5:
    return Space::Private;
  default:
    return Space::Global;
  }
}

Type asSigned(Type type) { return {type.bits, Format::Signed}; }

unsigned outcomesOf(llvm::CmpInst::Predicate predicate) {
  if (llvm::CmpInst::isFPPredicate(predicate))
    return predicate;
  constexpr unsigned kOrdered[] = {Greater, Greater | Equal, Less, Less | Equal};
  if (llvm::CmpInst::isEquality(predicate))
    return predicate == llvm::CmpInst::ICMP_EQ ? Equal : Less | Greater;
  return kOrdered[(predicate - llvm::CmpInst::ICMP_UGT) % 4];
}

Row decodeScalar(Builder &b, const llvm::Operator &op, const Value &from, const Value &to, Row x,
                 Row y) {
  Type type = from.element;
  auto integer = [&](IntegerOp kind, bool isSigned = false) {
    return integerOp(b, kind, isSigned ? asSigned(type) : type, x, y);
  };
  // clang-format off
  switch (op.getOpcode()) {
  case Instruction::Add:  return integer(IntegerOp::Add);
  case Instruction::Sub:  return integer(IntegerOp::Sub);
  case Instruction::Mul:  return integer(IntegerOp::Mul);
  case Instruction::UDiv: return integer(IntegerOp::Div);
  case Instruction::SDiv: return integer(IntegerOp::Div, true);
  case Instruction::URem: return integer(IntegerOp::Rem);
  case Instruction::SRem: return integer(IntegerOp::Rem, true);
  case Instruction::Shl:  return integer(IntegerOp::ShiftLeft);
  case Instruction::LShr: return integer(IntegerOp::ShiftRight);
  case Instruction::AShr: return integer(IntegerOp::ShiftRight, true);
  case Instruction::And:  return integer(IntegerOp::And);
  case Instruction::Or:   return integer(IntegerOp::Or);
  case Instruction::Xor:  return integer(IntegerOp::Xor);
  case Instruction::FNeg: return floatOp(b, FloatOp::Neg, type, x);
  case Instruction::FAdd: return floatOp(b, FloatOp::Add, type, x, y);
  case Instruction::FSub: return floatOp(b, FloatOp::Sub, type, x, y);
  case Instruction::FMul: return floatOp(b, FloatOp::Mul, type, x, y);
  case Instruction::FDiv: return floatOp(b, FloatOp::Div, type, x, y);
  case Instruction::FRem: return floatOp(b, FloatOp::Rem, type, x, y);
  // clang-format on
  case Instruction::ICmp:
  case Instruction::FCmp: {
    const auto &comparison = llvm::cast<llvm::CmpInst>(op);
    return compare(b, outcomesOf(comparison.getPredicate()),
                   comparison.isSigned() ? asSigned(type) : type, x, y);
  }
  case Instruction::SExt:
  case Instruction::SIToFP:
    return convert(b, asSigned(type), to.element, x);
  case Instruction::FPToSI:
    return convert(b, type, asSigned(to.element), x, Rounding::TowardZero);
  case Instruction::FPToUI:
    return convert(b, type, to.element, x, Rounding::TowardZero);
  case Instruction::AddrSpaceCast:
    return castAddress(b, x, from.space, to.space);
  default:
    return op.getOpcode() >= Instruction::CastOpsBegin && op.getOpcode() < Instruction::CastOpsEnd
               ? convert(b, type, to.element, x)
               : kNoRow;
  }
}

/// What the high half of a product of 64-bit integers takes, on pairs of a low and a high row.
/// Empty for any other operation.
Rows decodeDoubleWord(Builder &b, const llvm::Operator &op, const Rows &x, const Rows &y) {
  auto apply = [&](IntegerOp kind, Row lhs, Row rhs) { return integerOp(b, kind, {64}, lhs, rhs); };
  using enum IntegerOp;
  Word count = b.constantOf(y[0]).value_or(0);
  switch (op.getOpcode()) {
  case Instruction::ZExt:
    return {convert(b, {op.getOperand(0)->getType()->getIntegerBitWidth()}, {64}, x[0]),
            b.constant(0)};
  case Instruction::Trunc:
    return {convert(b, {64}, {op.getType()->getIntegerBitWidth()}, x[0])};
  case Instruction::Mul:
    return {apply(Mul, x[0], y[0]),
            apply(Add, apply(MulHigh, x[0], y[0]),
                  apply(Add, apply(Mul, x[0], y[1]), apply(Mul, x[1], y[0])))};
  case Instruction::LShr:
    return count >= 64 ? Rows{apply(ShiftRight, x[1], b.constant(count - 64)), b.constant(0)}
                       : Rows{};
  default:
    return {};
  }
}

struct Update {
  AtomicOp op;
  bool isSigned = false;
};

std::optional<Update> findUpdate(llvm::AtomicRMWInst::BinOp op) {
  using Op = llvm::AtomicRMWInst;
  using enum AtomicOp;
  constexpr std::pair<Op::BinOp, Update> kUpdates[] = {
      {Op::Xchg, {Exchange}},     {Op::Add, {Add}},          {Op::Sub, {Sub}},
      {Op::And, {And}},           {Op::Nand, {Nand}},        {Op::Or, {Or}},
      {Op::Xor, {Xor}},           {Op::Max, {Max, true}},    {Op::Min, {Min, true}},
      {Op::UMax, {Max}},          {Op::UMin, {Min}},         {Op::FAdd, {Add}},
      {Op::FSub, {Sub}},          {Op::FMax, {Max}},         {Op::FMin, {Min}},
      {Op::FMaximum, {Maximum}},  {Op::FMinimum, {Minimum}}, {Op::UIncWrap, {Increment}},
      {Op::UDecWrap, {Decrement}}};
  for (auto [known, update] : kUpdates)
    if (known == op)
      return update;
  return std::nullopt;
}

Rounding roundingOf(const llvm::MetadataAsValue &operand) {
  const auto *text = llvm::dyn_cast<llvm::MDString>(operand.getMetadata());
  llvm::StringRef mode = text ? text->getString() : "";
  return mode == "round.towardzero"      ? Rounding::TowardZero
         : mode == "round.downward"      ? Rounding::Down
         : mode == "round.upward"        ? Rounding::Up
         : mode == "round.tonearestaway" ? Rounding::NearestAway
                                         : Rounding::NearestEven;
}

} // namespace

Value Decoder::shapeOf(llvm::Type *type) {
  auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  size_t count = vector ? vector->getNumElements() : 1;
  llvm::Type *element = type->getScalarType();
  Value shape{element->isFloatTy()    ? kF32
              : element->isHalfTy()   ? kF16
              : element->isBFloatTy() ? kBF16
                                      : kF64};
  if (element->isPointerTy()) {
    shape.space = spaceOf(element->getPointerAddressSpace());
    // Private memory and constant tables lie at host addresses, however short their pointers.
    unsigned bits = layout.getPointerSizeInBits(element->getPointerAddressSpace());
    shape.element = {shape.space == Space::Shared ? bits : std::max(bits, 64U)};
  } else if (element->isIntegerTy()) {
    shape.element = {element->getIntegerBitWidth()};
  } else if (shape.element == kF64 && !element->isDoubleTy()) {
    b.unsupported("this type of value");
  }
  if (shape.element.bits > 64) {
    if (shape.element.bits % 64 != 0)
      b.unsupported("a value of " + std::to_string(shape.element.bits) + " bits");
    count *= (std::exchange(shape.element.bits, 64) + 63) / 64;
  }
  shape.rows.resize(count);
  return shape;
}

size_t Decoder::countRows(llvm::Type *type) {
  if (type->isFloatTy() || type->isIntegerTy(32))
    return 1;
  if (type->isArrayTy())
    return type->getArrayNumElements() * countRows(type->getArrayElementType());
  if (!type->isStructTy())
    return type->isVoidTy() ? 0 : shapeOf(type).rows.size();
  size_t count = 0;
  for (llvm::Type *field : type->subtypes())
    count += countRows(field);
  return count;
}

Value Decoder::valueOf(const llvm::Value *value) {
  Value result = shapeOf(value->getType());
  result.rows = rowsOf(value);
  // A buffer resource is as exact as its base.
  const auto *call = llvm::dyn_cast<llvm::CallInst>(value);
  if (call && call->getIntrinsicID() == llvm::Intrinsic::amdgcn_make_buffer_rsrc)
    value = call->getArgOperand(0);
  if (const llvm::Value *twin =
          value->getType()->isPointerTy() ? exact.twins.lookup(value) : nullptr)
    result.exact = rowsOf(twin)[0];
  return result;
}

Rows Decoder::poisonOf(llvm::Type *type) {
  if (type->isArrayTy())
    return Rows(countRows(type), poisonOf(type->getArrayElementType())[0]);
  if (!type->isStructTy())
    return type->isVoidTy() ? Rows{} : Rows(countRows(type), b.poison(shapeOf(type).element.bits));
  Rows result;
  for (llvm::Type *field : type->subtypes())
    llvm::append_range(result, poisonOf(field));
  return result;
}

Rows Decoder::unsupported(const llvm::Operator &op) {
  b.unsupported(std::string("the instruction '") + Instruction::getOpcodeName(op.getOpcode()) +
                "' on these types");
  return poisonOf(op.getType());
}

Rows Decoder::decodeOperator(const llvm::Operator &op) {
  switch (op.getOpcode()) {
  case Instruction::Call:
    return decodeCall(llvm::cast<llvm::CallInst>(op));
  case Instruction::GetElementPtr:
    return decodeAddress(llvm::cast<llvm::GEPOperator>(op));
  case Instruction::Load:
  case Instruction::Store:
  case Instruction::AtomicRMW:
  case Instruction::AtomicCmpXchg:
  case Instruction::Alloca:
    return decodeMemory(llvm::cast<Instruction>(op));
  case Instruction::ExtractElement:
  case Instruction::InsertElement:
  case Instruction::ShuffleVector:
  case Instruction::ExtractValue:
  case Instruction::InsertValue:
    return decodeElementAccess(op);
  case Instruction::Fence:
    return {};
  case Instruction::Freeze:
    return rowsOf(op.getOperand(0));
  case Instruction::BitCast:
    return regroup(b, rowsOf(op.getOperand(0)), shapeOf(op.getOperand(0)->getType()).element.bits,
                   shapeOf(op.getType()).element.bits);
  case Instruction::Select: {
    const Rows &conditions = rowsOf(op.getOperand(0)), &others = rowsOf(op.getOperand(2));
    Rows result = rowsOf(op.getOperand(1));
    for (size_t index = 0; index < result.size(); ++index)
      result[index] = b.select(conditions[index * conditions.size() / result.size()], result[index],
                               others[index]);
    return result;
  }
  default:
    return decodeElementwise(op);
  }
}

Rows Decoder::decodeElementwise(const llvm::Operator &op) {
  if (op.getNumOperands() == 0)
    return unsupported(op);
  llvm::Type *types[] = {op.getType(), op.getOperand(0)->getType()};
  if (llvm::any_of(types, [](llvm::Type *type) { return type->getScalarSizeInBits() > 64; })) {
    Rows result;
    if (llvm::all_of(types, [](llvm::Type *type) {
          return type->isIntegerTy(128) ||
                 (type->isIntegerTy() && type->getIntegerBitWidth() <= 64);
        }))
      result = decodeDoubleWord(b, op, rowsOf(op.getOperand(0)),
                                rowsOf(op.getOperand(op.getNumOperands() - 1)));
    return result.empty() ? unsupported(op) : result;
  }
  Value from = shapeOf(op.getOperand(0)->getType()), to = shapeOf(op.getType());
  const Rows &first = rowsOf(op.getOperand(0)),
             &last = rowsOf(op.getOperand(op.getNumOperands() - 1));
  if (first.size() != to.rows.size())
    return unsupported(op);
  for (size_t index = 0; index < first.size(); ++index) {
    to.rows[index] = decodeScalar(b, op, from, to, first[index], last[index]);
    if (to.rows[index] == kNoRow)
      return unsupported(op);
  }
  return std::move(to.rows);
}

Rows Decoder::decodeElementAccess(const llvm::Operator &op) {
  const Rows &whole = rowsOf(op.getOperand(0));
  Rows result;
  if (const auto *shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(&op)) {
    const Rows &second = rowsOf(op.getOperand(1));
    for (int index : shuffle->getShuffleMask())
      result.push_back(index < 0              ? poisonOf(op.getType()->getScalarType())[0]
                       : index < whole.size() ? whole[index]
                                              : second[index - whole.size()]);
    return result;
  }
  if (llvm::isa<llvm::ExtractElementInst, llvm::InsertElementInst>(op)) {
    bool inserts = op.getNumOperands() == 3;
    Row chosen = rowsOf(op.getOperand(inserts ? 2 : 1))[0];
    result = inserts ? whole : poisonOf(op.getType());
    Word first = b.constantOf(chosen).value_or(0);
    Word end = b.constantOf(chosen) ? std::min(first + 1, whole.size()) : whole.size();
    for (Word index = first; index < end; ++index) {
      Row &target = result[inserts ? index : 0];
      target = b.select(compare(b, Equal, {64}, chosen, b.constant(index)),
                        inserts ? rowsOf(op.getOperand(1))[0] : whole[index], target);
    }
    return result;
  }

  const auto *extract = llvm::dyn_cast<llvm::ExtractValueInst>(&op);
  llvm::Type *type = op.getOperand(0)->getType();
  size_t first = 0;
  for (unsigned index :
       extract ? extract->getIndices() : llvm::cast<llvm::InsertValueInst>(op).getIndices()) {
    auto *fields = llvm::dyn_cast<llvm::StructType>(type);
    if (fields && !fields->containsHomogeneousTypes())
      for (llvm::Type *field : fields->elements().take_front(index))
        first += countRows(field);
    else
      first += index * countRows(type->getContainedType(0));
    type = type->getContainedType(fields ? index : 0);
  }
  if (extract)
    return llvm::ArrayRef(whole).slice(first, countRows(type)).vec();
  result = whole;
  llvm::copy(rowsOf(op.getOperand(1)), &result[first]);
  return result;
}

Rows Decoder::decodeAddress(const llvm::GEPOperator &op) {
  unsigned indexBits = layout.getIndexSizeInBits(op.getPointerAddressSpace());
  llvm::SmallMapVector<llvm::Value *, llvm::APInt, 4> terms;
  llvm::APInt constant(indexBits, 0);
  if (countRows(op.getType()) != 1 || !op.collectOffset(layout, indexBits, terms, constant))
    return unsupported(llvm::cast<llvm::Operator>(op));
  Type type = shapeOf(op.getType()).element;
  auto factorOf = [&](const llvm::APInt &value) {
    return b.constant(value.getSExtValue() & lowBits(type.bits));
  };
  Row address = rowsOf(op.getPointerOperand())[0];
  for (const auto &[index, factor] : terms) {
    Row term = convert(b, asSigned(shapeOf(index->getType()).element), type, rowsOf(index)[0]);
    if (!factor.isOne())
      term = integerOp(b, IntegerOp::Mul, type, term, factorOf(factor));
    address = integerOp(b, IntegerOp::Add, type, address, term);
  }
  return {constant.isZero() ? address
                            : integerOp(b, IntegerOp::Add, type, address, factorOf(constant))};
}

Access Decoder::accessOf(const llvm::Value *pointer, const Value &shape, llvm::Align alignment) {
  if (shape.rows.size() > 1 && shape.element.bits % 8 != 0)
    b.unsupported("an access to a vector of single bits");
  return {valueOf(pointer).address(), (shape.element.bits + 7) / 8,
          static_cast<unsigned>(shape.rows.size()), static_cast<unsigned>(alignment.value())};
}

Rows Decoder::decodeMemory(const Instruction &instruction) {
  if (const auto *read = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
    Value shape = shapeOf(read->getType());
    Access access = accessOf(read->getPointerOperand(), shape, read->getAlign());
    access.polls = !read->isSimple();
    Rows result = load(b, access);
    result[0] = convert(b, {access.elementBytes * 8}, {shape.element.bits}, result[0]);
    return result;
  }
  if (const auto *write = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    Value value = valueOf(write->getValueOperand());
    store(b, accessOf(write->getPointerOperand(), value, write->getAlign()), value.rows);
    return {};
  }
  if (const auto *swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    Value expected = valueOf(swap->getCompareOperand());
    Row old = atomic(b, accessOf(swap->getPointerOperand(), expected, swap->getAlign()),
                     AtomicOp::CompareSwap, expected.element,
                     {expected.rows[0], rowsOf(swap->getNewValOperand())[0]})[0];
    if (expected.rows.size() == 1)
      return {old, compare(b, Equal, expected.element, old, expected.rows[0])};
  } else if (const auto *change = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    Value value = valueOf(change->getValOperand());
    if (std::optional<Update> update = findUpdate(change->getOperation()))
      return atomic(b, accessOf(change->getPointerOperand(), value, change->getAlign()), update->op,
                    update->isSigned ? asSigned(value.element) : value.element, value.rows);
  } else if (const auto *local = llvm::cast<llvm::AllocaInst>(&instruction);
             std::optional<llvm::TypeSize> size = local->getAllocationSize(layout)) {
    Word offset = llvm::alignTo(code.privateBytes, local->getAlign());
    code.privateBytes = offset + size->getFixedValue();
    return {b.constant(kPrivateWindow + offset)};
  }
  return unsupported(llvm::cast<llvm::Operator>(instruction));
}

Rows Decoder::decodeCall(const llvm::CallInst &instruction) {
  Call call;
  for (const llvm::Value *argument : instruction.args()) {
    const auto *metadata = llvm::dyn_cast<llvm::MetadataAsValue>(argument);
    call.arguments.push_back(
        metadata ? Value{kU32, {b.constant(static_cast<Word>(roundingOf(*metadata)))}}
                 : valueOf(argument));
  }
  llvm::Type *type = instruction.getType();
  for (llvm::Type *field :
       type->isStructTy() ? type->subtypes() : llvm::ArrayRef(&type, type->isVoidTy() ? 0 : 1))
    call.results.push_back(shapeOf(field));
  if (const auto *assembly = llvm::dyn_cast<llvm::InlineAsm>(instruction.getCalledOperand()))
    return decodeAssembly(*assembly, call);

  std::optional<Rows> result;
  if (llvm::Intrinsic::ID id = instruction.getIntrinsicID()) {
    call.name = llvm::Intrinsic::getBaseName(id);
    consumePrefix(call.name, "llvm.");
    if (consumePrefix(call.name, b.target().isNvidia() ? "nvvm." : "amdgcn."))
      result = b.target().isNvidia() ? lowerNvvmIntrinsic(b, call) : lowerAmdIntrinsic(b, call);
    else
      result = lowerGenericIntrinsic(b, call);
  }
  if (result && result->size() == countRows(type))
    return std::move(*result);
  b.unsupported("'" + instruction.getCalledOperand()->getName().str() + "' on " +
                std::string(b.target().name));
  return poisonOf(type);
}

/// LLVM Language Reference, "Inline Asm Constraint String".
Rows Decoder::decodeAssembly(const llvm::InlineAsm &assembly, const Call &call) {
  std::vector<Register> registers;
  registers.reserve(call.results.size() + call.arguments.size());
  for (const Value &result : call.results)
    registers.push_back(
        toRegister(b, {result.element, Rows(result.rows.size(), b.poison(result.element.bits))}));
  auto argument = call.arguments.begin();
  for (std::string_view constraint : split(assembly.getConstraintString(), ",")) {
    if (constraint[0] == '=' || constraint[0] == '~' || argument == call.arguments.end())
      continue;
    Register input = registers.emplace_back(toRegister(b, *argument++));
    if (unsigned output = consumeNumber(constraint);
        constraint.empty() && output < call.results.size())
      registers[output].row = convert(b, {input.bits}, {registers[output].bits}, input.row);
  }
  if (b.target().isNvidia())
    lowerPtx(b, assembly.getAsmString(), registers, call.results.size());
  else
    lowerAmdAssembly(b, assembly.getAsmString(), registers);
  return fromRegisters(b, call, registers);
}

} // namespace nereid::simulator
