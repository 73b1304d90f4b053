#include "compiler/codegen/scalar/Elementwise.h"

#include "compiler/analysis/Division.h"
#include "compiler/codegen/scalar/FloatCast.h"
#include "compiler/codegen/scalar/Math.h"
#include "compiler/codegen/scalar/Microscaling.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/codegen/scalar/UserAssembly.h"
#include "dialects/tile/MathFunctions.h"

#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Support/KnownBits.h>

#include <numbers>

namespace nereid::codegen {
namespace {

namespace arith = mlir::arith;
namespace intrinsic = llvm::Intrinsic;
using llvm::ArrayRef;
using llvm::Instruction;
using llvm::Type;
using llvm::Value;

using Combine = llvm::function_ref<Value *(ArrayRef<Value *>)>;

/// Emits one op with one result. Each method gives the result's elements.
class Batch {
public:
  Batch(ScalarIsa &isa, mlir::Operation *op, Type *type, ArrayRef<Scalars> operands)
      : isa(isa), builder(isa.builder), target(isa.target), op(op), operands(operands), type(type),
        layout(builder.GetInsertBlock()->getDataLayout()) {}

  Scalars arithmetic(Instruction::BinaryOps opcode);

  // Each gives nothing for an op that is not of its kind.
  std::optional<Scalars> integerOp();
  std::optional<Scalars> floatOp();
  std::optional<Scalars> castOp();
  std::optional<Scalars> otherOp();

private:
  static Scalars each(ArrayRef<Scalars> inputs, Combine combine);
  Scalars each(Combine combine) { return each(operands, combine); }
  Scalars inPairs(Combine combine);
  Scalars inSingles(Combine combine);

  Scalars binary(Instruction::BinaryOps opcode);
  Scalars binary(intrinsic::ID id);
  Scalars shift(Instruction::BinaryOps opcode);
  Scalars division(Instruction::BinaryOps opcode);
  Value *divide(Instruction::BinaryOps opcode, Value *dividend, Value *divisor);
  Scalars roundedDivision(bool isSigned, bool up);
  Scalars extremum(intrinsic::ID id);
  Scalars comparison(llvm::CmpInst::Predicate predicate);
  Scalars toFloat(bool isSigned);
  Scalars toInteger(bool isSigned);
  Scalars floatCast(bool towardZero);
  Scalars select();
  Scalars addPointer(tile::AddPtrOp add);
  std::optional<Scalars> constant(arith::ConstantOp constant);

  ScalarIsa &isa;
  Builder &builder;
  const Target &target;
  mlir::Operation *op;
  ArrayRef<Scalars> operands;
  Type *type;
  const llvm::DataLayout &layout;
};

Scalars Batch::each(ArrayRef<Scalars> inputs, Combine combine) {
  Scalars results;
  Scalars previous;
  for (unsigned i = 0; i < inputs.back().size(); ++i) {
    Scalars current;
    for (const Scalars &input : inputs)
      current.push_back(input[input.size() == 1 ? 0 : i]);
    results.push_back(current == previous ? results.back() : combine(current));
    previous = std::move(current);
  }
  return results;
}

Value *pastBitCast(Value *x) {
  auto *cast = llvm::dyn_cast<llvm::BitCastInst>(x);
  return cast ? cast->getOperand(0) : x;
}

/// Whether two floats can be given neighbouring registers without a move.
bool areNeighbours(Value *low, Value *high) {
  auto *first = llvm::dyn_cast<llvm::ExtractElementInst>(pastBitCast(low));
  auto *second = llvm::dyn_cast<llvm::ExtractElementInst>(pastBitCast(high));
  if (low == high || (!first && !second))
    return true;
  auto place = [](llvm::ExtractElementInst *element) {
    return llvm::cast<llvm::ConstantInt>(element->getIndexOperand())->getZExtValue();
  };
  return first && second && first->getVectorOperand() == second->getVectorOperand() &&
         place(first) % 2 == 0 && place(second) == place(first) + 1;
}

/// Gives `combine` vectors of two, or scalars where a pair would compute one value twice.
Scalars Batch::inPairs(Combine combine) {
  if (operands[0].size() % 2 != 0)
    return each(combine);
  Scalars results;
  for (unsigned i = 0; i < operands[0].size(); i += 2) {
    auto isApart = [&](const Scalars &x) { return !areNeighbours(x[i], x[i + 1]); };
    if (type->isFloatTy() && llvm::any_of(operands, isApart)) {
      for (unsigned j : {i, i + 1})
        results.push_back(
            combine(llvm::map_to_vector(operands, [&](const Scalars &x) { return x[j]; })));
      continue;
    }
    bool isSplat = llvm::all_of(operands, [&](const Scalars &x) { return x[i] == x[i + 1]; });
    Scalars inputs;
    for (ArrayRef<Value *> operand : operands)
      inputs.push_back(
          isSplat ? operand[i]
                  : pack(builder, operand.slice(i, 2), llvm::FixedVectorType::get(type, 2)));
    if (isSplat)
      results.append(2, combine(inputs));
    else
      results.append(unpack(builder, combine(inputs), type));
  }
  return results;
}

/// Computes a 16-bit result in `float`, which has enough bits for the second rounding to be exact.
Scalars Batch::inSingles(Combine combine) {
  if (!type->is16bitFPTy())
    return each(combine);
  Scalars singles = each([&](ArrayRef<Value *> x) {
    return combine(llvm::map_to_vector(
        x, [&](Value *narrow) { return builder.CreateFPExt(narrow, builder.getFloatTy()); }));
  });
  return emitNarrowing(isa, singles, type);
}

Scalars Batch::binary(Instruction::BinaryOps opcode) {
  return each([&](ArrayRef<Value *> x) { return builder.CreateBinOp(opcode, x[0], x[1]); });
}

Scalars Batch::binary(intrinsic::ID id) {
  return each([&](ArrayRef<Value *> x) { return builder.CreateBinaryIntrinsic(id, x[0], x[1]); });
}

/// A shift by the width or more is poison to LLVM. Masked-off lanes do that in real kernels, so the
/// result is frozen, which costs no instruction.
Scalars Batch::shift(Instruction::BinaryOps opcode) {
  unsigned width = type->getIntegerBitWidth();
  return each([&](ArrayRef<Value *> x) -> Value * {
    llvm::KnownBits amount = llvm::computeKnownBits(x[1], layout);
    if (amount.getMinValue().uge(width))
      return opcode == Instruction::AShr ? builder.CreateAShr(x[0], width - 1)
                                         : llvm::Constant::getNullValue(type);
    Value *shifted = builder.CreateBinOp(opcode, x[0], x[1]);
    return amount.getMaxValue().ult(width) ? shifted : builder.CreateFreeze(shifted);
  });
}

/// LLVM may delete the code around a division by zero, so such a divisor becomes one.
Value *Batch::divide(Instruction::BinaryOps opcode, Value *dividend, Value *divisor) {
  bool isSigned = opcode == Instruction::SDiv || opcode == Instruction::SRem;
  bool isQuotient = opcode == Instruction::SDiv || opcode == Instruction::UDiv;
  if (isSigned && divisor == llvm::Constant::getAllOnesValue(type))
    return isQuotient ? builder.CreateNeg(dividend) : llvm::Constant::getNullValue(type);
  if (isSigned && llvm::isKnownNonNegative(divisor, layout) &&
      llvm::isKnownNonNegative(dividend, layout))
    opcode = isQuotient ? Instruction::UDiv : Instruction::URem;
  if (!llvm::isKnownNonZero(divisor, layout))
    divisor =
        builder.CreateBinaryIntrinsic(intrinsic::umax, divisor, llvm::ConstantInt::get(type, 1));
  return builder.CreateBinOp(opcode, dividend, divisor);
}

Scalars Batch::division(Instruction::BinaryOps opcode) {
  return each([&](ArrayRef<Value *> x) { return divide(opcode, x[0], x[1]); });
}

Scalars Batch::roundedDivision(bool isSigned, bool up) {
  return each([&](ArrayRef<Value *> x) {
    Value *quotient = divide(isSigned ? Instruction::SDiv : Instruction::UDiv, x[0], x[1]);
    Value *moves = builder.CreateICmpNE(builder.CreateMul(quotient, x[1]), x[0]);
    if (isSigned) {
      Value *signs = builder.CreateXor(x[0], x[1]);
      moves =
          builder.CreateAnd(moves, up ? builder.CreateIsNotNeg(signs) : builder.CreateIsNeg(signs));
    }
    return builder.CreateAdd(quotient, builder.CreateIntCast(moves, type, /*isSigned=*/!up));
  });
}

std::optional<Scalars> Batch::integerOp() {
  return llvm::TypeSwitch<mlir::Operation *, std::optional<Scalars>>(op)
      .Case([&](arith::AddIOp) { return binary(Instruction::Add); })
      .Case([&](arith::SubIOp) { return binary(Instruction::Sub); })
      .Case([&](arith::MulIOp) { return binary(Instruction::Mul); })
      .Case([&](arith::AndIOp) { return binary(Instruction::And); })
      .Case([&](arith::OrIOp) { return binary(Instruction::Or); })
      .Case([&](arith::XOrIOp) { return binary(Instruction::Xor); })
      .Case([&](arith::ShLIOp) { return shift(Instruction::Shl); })
      .Case([&](arith::ShRSIOp) { return shift(Instruction::AShr); })
      .Case([&](arith::ShRUIOp) { return shift(Instruction::LShr); })
      .Case([&](arith::DivSIOp) { return division(Instruction::SDiv); })
      .Case([&](arith::DivUIOp) { return division(Instruction::UDiv); })
      .Case([&](arith::RemSIOp) { return division(Instruction::SRem); })
      .Case([&](arith::RemUIOp) { return division(Instruction::URem); })
      .Case([&](arith::CeilDivSIOp) { return roundedDivision(/*isSigned=*/true, /*up=*/true); })
      .Case([&](arith::CeilDivUIOp) { return roundedDivision(/*isSigned=*/false, /*up=*/true); })
      .Case([&](arith::FloorDivSIOp) { return roundedDivision(/*isSigned=*/true, /*up=*/false); })
      .Case([&](arith::MaxSIOp) { return binary(intrinsic::smax); })
      .Case([&](arith::MinSIOp) { return binary(intrinsic::smin); })
      .Case([&](arith::MaxUIOp) { return binary(intrinsic::umax); })
      .Case([&](arith::MinUIOp) { return binary(intrinsic::umin); })
      .Case([&](arith::CmpIOp compare) {
        using enum llvm::CmpInst::Predicate;
        // In the order of `arith::CmpIPredicate`.
        constexpr llvm::CmpInst::Predicate kPredicates[] = {ICMP_EQ,  ICMP_NE,  ICMP_SLT, ICMP_SLE,
                                                            ICMP_SGT, ICMP_SGE, ICMP_ULT, ICMP_ULE,
                                                            ICMP_UGT, ICMP_UGE};
        return comparison(kPredicates[static_cast<unsigned>(compare.getPredicate())]);
      })
      .Default(std::nullopt);
}

Scalars Batch::arithmetic(Instruction::BinaryOps opcode) {
  llvm::FastMathFlags flags;
  flags.setAllowContract(!op || !op->hasAttr(tile::kRoundedAttr));
  auto combine = [&](ArrayRef<Value *> x) {
    return builder.CreateBinOpFMF(opcode, x[0], x[1], flags);
  };
  if (hasPackedArithmetic(target, type))
    return inPairs(combine);
  return inSingles(combine);
}

Scalars Batch::extremum(intrinsic::ID id) {
  auto combine = [&](ArrayRef<Value *> x) { return builder.CreateBinaryIntrinsic(id, x[0], x[1]); };
  if (type->is16bitFPTy() && hasPackedArithmetic(target, type))
    return inPairs(combine);
  return inSingles(combine);
}

Scalars Batch::comparison(llvm::CmpInst::Predicate predicate) {
  return each([&](ArrayRef<Value *> x) -> Value * {
    // A constant length settles the mask for whole registers, whose work then folds away.
    if (auto *bound = llvm::dyn_cast<llvm::ConstantInt>(x[1])) {
      llvm::KnownBits known =
          llvm::computeKnownBits(x[0], builder.GetInsertBlock()->getDataLayout());
      if (std::optional<bool> truth = llvm::ICmpInst::compare(
              known, llvm::KnownBits::makeConstant(bound->getValue()), predicate))
        return builder.getInt1(*truth);
    }
    return builder.CreateCmp(predicate, x[0], x[1]);
  });
}

std::optional<Scalars> Batch::floatOp() {
  return llvm::TypeSwitch<mlir::Operation *, std::optional<Scalars>>(op)
      .Case([&](arith::AddFOp) { return arithmetic(Instruction::FAdd); })
      .Case([&](arith::SubFOp) { return arithmetic(Instruction::FSub); })
      .Case([&](arith::MulFOp) { return arithmetic(Instruction::FMul); })
      .Case([&](arith::MaxNumFOp) { return extremum(intrinsic::maxnum); })
      .Case([&](arith::MinNumFOp) { return extremum(intrinsic::minnum); })
      .Case([&](arith::MaximumFOp) { return extremum(intrinsic::maximum); })
      .Case([&](arith::MinimumFOp) { return extremum(intrinsic::minimum); })
      .Case([&](arith::NegFOp) {
        return each([&](ArrayRef<Value *> x) { return builder.CreateFNeg(x[0]); });
      })
      .Case([&](arith::DivFOp) {
        bool isRounded = dividesExactly(op);
        if (type->isFloatTy() && target.has(PackedFloat) && llvm::all_equal(operands[1]))
          return inPairs([&](ArrayRef<Value *> x) {
            return emitDivision(isa, x[0], operands[1][0], isRounded);
          });
        return inSingles([&](ArrayRef<Value *> x) {
          return type->isDoubleTy() ? builder.CreateFDiv(x[0], x[1])
                                    : emitDivision(isa, x[0], x[1], isRounded);
        });
      })
      .Case([&](arith::RemFOp) {
        return inSingles([&](ArrayRef<Value *> x) { return emitMath(isa, "fmod", x); });
      })
      .Case([&](arith::CmpFOp compare) {
        // `arith::CmpFPredicate` differs from LLVM's order only in where it puts `uno`.
        using enum llvm::CmpInst::Predicate;
        constexpr llvm::CmpInst::Predicate kPredicates[] = {
            FCMP_FALSE, FCMP_OEQ, FCMP_OGT, FCMP_OGE, FCMP_OLT, FCMP_OLE, FCMP_ONE, FCMP_ORD,
            FCMP_UEQ,   FCMP_UGT, FCMP_UGE, FCMP_ULT, FCMP_ULE, FCMP_UNE, FCMP_UNO, FCMP_TRUE};
        return comparison(kPredicates[static_cast<unsigned>(compare.getPredicate())]);
      })
      .Default(std::nullopt);
}

Scalars Batch::toFloat(bool isSigned) {
  if (type->isFloatingPointTy())
    return emitIntegerToFloat(isa, operands[0], isSigned, type);
  return emitFloatCast(isa, emitIntegerToFloat(isa, operands[0], isSigned, builder.getFloatTy()),
                       mlir::Float32Type::get(op->getContext()),
                       mlir::getElementTypeOrSelf(op->getResult(0)));
}

Scalars Batch::toInteger(bool isSigned) {
  return each([&](ArrayRef<Value *> x) {
    Value *wide =
        x[0]->getType()->is16bitFPTy() ? builder.CreateFPExt(x[0], builder.getFloatTy()) : x[0];
    return emitFloatToInteger(builder, wide, type, isSigned);
  });
}

Scalars Batch::floatCast(bool towardZero) {
  return emitFloatCast(isa, operands[0], mlir::getElementTypeOrSelf(op->getOperand(0)),
                       mlir::getElementTypeOrSelf(op->getResult(0)), towardZero);
}

std::optional<Scalars> Batch::castOp() {
  auto resize = [&](bool isSigned) {
    return each([&](ArrayRef<Value *> x) { return builder.CreateIntCast(x[0], type, isSigned); });
  };
  return llvm::TypeSwitch<mlir::Operation *, std::optional<Scalars>>(op)
      .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>([&](auto) { return resize(true); })
      .Case([&](arith::ExtUIOp) { return resize(false); })
      .Case([&](arith::SIToFPOp) { return toFloat(true); })
      .Case([&](arith::UIToFPOp) { return toFloat(false); })
      .Case([&](arith::FPToSIOp) { return toInteger(true); })
      .Case([&](arith::FPToUIOp) { return toInteger(false); })
      .Case([&](tile::FpCastOp cast) { return floatCast(cast.getTowardZero()); })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return floatCast(false); })
      .Case<arith::BitcastOp, tile::PtrCastOp>([&](auto) {
        return each(
            [&](ArrayRef<Value *> x) { return builder.CreateBitOrPointerCast(x[0], type); });
      })
      .Default(std::nullopt);
}

Scalars Batch::select() {
  return each([&](ArrayRef<Value *> x) { return builder.CreateSelect(x[0], x[1], x[2]); });
}

Scalars Batch::addPointer(tile::AddPtrOp add) {
  auto pointer = mlir::cast<tile::PointerType>(mlir::getElementTypeOrSelf(add.getType()));
  Type *stride = builder.getIntNTy(8 * tile::elementBytes(pointer.getPointee()));
  return each([&](ArrayRef<Value *> x) {
    return builder.CreateGEP(stride, x[0], builder.CreateSExt(x[1], builder.getInt64Ty()));
  });
}

std::optional<Scalars> Batch::constant(arith::ConstantOp constant) {
  if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(constant.getValue()))
    return Scalars{builder.getInt(integer.getValue().sextOrTrunc(type->getIntegerBitWidth()))};
  auto real = mlir::dyn_cast<mlir::FloatAttr>(constant.getValue());
  if (!real)
    return std::nullopt;
  return Scalars{builder.CreateBitCast(builder.getInt(real.getValue().bitcastToAPInt()), type)};
}

std::optional<Scalars> Batch::otherOp() {
  return llvm::TypeSwitch<mlir::Operation *, std::optional<Scalars>>(op)
      .Case([&](arith::ConstantOp value) { return constant(value); })
      .Case([&](arith::SelectOp) { return select(); })
      .Case([&](tile::AddPtrOp add) { return addPointer(add); })
      .Case([&](tile::HintOp) { return operands[0]; })
      .Case([&](tile::MathOp math) -> std::optional<Scalars> {
        if (!tile::findMathFunction(math.getFunction(), math.getInputs().getTypes()))
          return std::nullopt;
        if (llvm::StringRef format = math.getFunction(); format.consume_front("scaled_"))
          return emitScaled(isa, format, operands[0], operands[1]);
        if (type->isFloatTy() && llvm::is_contained({"sin", "cos"}, math.getFunction()))
          return emitSines(isa, operands[0], math.getFunction() == "cos");
        if (math.getFunction() == "exp" && type->isFloatTy() && target.has(PackedFloat)) {
          Scalars powers = inPairs([&](ArrayRef<Value *> x) {
            return builder.CreateFMul(x[0],
                                      llvm::ConstantFP::get(x[0]->getType(), std::numbers::log2e));
          });
          return each(powers, [&](ArrayRef<Value *> x) { return emitMath(isa, "exp2", x); });
        }
        return each([&](ArrayRef<Value *> x) { return emitMath(isa, math.getFunction(), x); });
      })
      .Default(std::nullopt);
}

} // namespace

mlir::FailureOr<llvm::SmallVector<Scalars, 1>> emitElementwise(ScalarIsa &isa, mlir::Operation *op,
                                                               ArrayRef<Scalars> operands) {
  if (auto assembly = mlir::dyn_cast<tile::InlineAsmOp>(op))
    return emitUserAssembly(isa, assembly, operands);
  if (op->getNumResults() == 1) {
    Batch batch(isa, op, registerType(op->getResult(0).getType(), isa.builder.getContext()),
                operands);
    for (auto kind : {&Batch::integerOp, &Batch::floatOp, &Batch::castOp, &Batch::otherOp})
      if (std::optional<Scalars> result = (batch.*kind)())
        return llvm::SmallVector<Scalars, 1>{std::move(*result)};
  }
  return op->emitOpError("has no lowering for these types");
}

Scalars emitSums(ScalarIsa &isa, const Scalars &lhs, const Scalars &rhs) {
  return Batch(isa, nullptr, lhs[0]->getType(), {lhs, rhs}).arithmetic(Instruction::FAdd);
}

} // namespace nereid::codegen
