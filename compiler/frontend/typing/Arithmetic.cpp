// Elementwise operations and the matrix product.
#include "compiler/frontend/typing/TensorBuilder.h"
#include "dialects/tile/MathFunctions.h"

using namespace mlir;

namespace nereid::frontend {
namespace {

using enum ScalarType;

DType typeOfLetter(char letter) {
  return letter == 'f'   ? F32
         : letter == 'd' ? F64
         : letter == 'b' ? Bool
         : letter == 'i' ? I32
                         : I64;
}

std::string listTypes(ArrayRef<DType> types) {
  return "(" + llvm::join(llvm::map_range(types, [](DType type) { return type.str(); }), ", ") +
         ")";
}

/// Whether an operand can be passed as `type`. Only a literal is ever converted.
bool accepts(DType type, const Operand &operand, Tensor given, bool convertsLiterals) {
  if (convertsLiterals && operand.literal && (type.isFloat() || given.type.isInt()))
    return type.isFloat() || fits(operand.literal->integer, type);
  return given.type == type ||
         (given.type.isInt() && type.isInt() && given.type.bits() == type.bits());
}

} // namespace

OperandType TensorBuilder::typeOfOperand(const Operand &operand) {
  if (!operand.literal)
    return {operand.tensor.type};
  std::optional<DType> type = typeOfLiteral(*operand.literal);
  return {type ? *type : materialize(operand).type, true};
}

Tensor TensorBuilder::convertOperand(const Operand &operand, DType type) {
  if (!operand.literal)
    return cast(operand.tensor, type);
  if (type.isInt() && !fits(operand.literal->integer, type))
    return fail(operand.literal->str() + " does not fit in " + type.str() +
                ", the type of the other operand");
  return constant(*operand.literal, type);
}

std::pair<Tensor, Tensor> TensorBuilder::unify(const Operand &lhs, const Operand &rhs,
                                               bool isDivision) {
  Result<DType> type = promote(typeOfOperand(lhs), typeOfOperand(rhs), isDivision);
  if (!type)
    return {fail(type.error().message()), {}};
  std::pair result{convertOperand(lhs, *type), convertOperand(rhs, *type)};
  broadcast({&result.first, &result.second});
  return result;
}

TensorBuilder::Tensors TensorBuilder::unifyAll(ArrayRef<Operand> operands, bool isDivision) {
  auto meet = [&](std::optional<OperandType> &known, OperandType next) {
    Result<DType> type = known ? promote(*known, next, isDivision) : next.type;
    if (!type)
      fail(type.error().message());
    known = {type ? *type : next.type, next.isLiteral};
  };
  // The literals meet each other first, so that the order of the operands has no say.
  std::optional<OperandType> common, ofLiterals;
  for (const Operand &operand : operands) {
    if (operand.tensor.type.isPointer())
      fail("expected a number, got " + operand.tensor.str());
    meet(operand.literal ? ofLiterals : common, typeOfOperand(operand));
  }
  if (ofLiterals)
    meet(common, *ofLiterals);
  DType type = common.value_or(OperandType{Bool}).type;
  Tensors results;
  for (const Operand &operand : operands)
    results.push_back(convertOperand(operand, type));
  broadcast(llvm::to_vector(llvm::make_pointer_range(results)));
  return results;
}

Tensor TensorBuilder::binary(Operator op, const Operand &lhs, const Operand &rhs) {
  if (lhs.tensor.type.isPointer() || rhs.tensor.type.isPointer()) {
    Tensor left = materialize(lhs);
    return pointerArithmetic(op, left, materialize(rhs));
  }
  if (isComparison(op)) {
    Tensor given = materialize(lhs);
    auto [left, right] = unify(given, materialize(rhs), false);
    return compare(op, left, right);
  }
  if (op == Operator::Pow)
    return fail("'**' needs compile-time constants; multiply, or call 'libdevice.pow'");
  if (op > Operator::Xor || op == Operator::MatMul)
    return fail("'" + Twine(spellingOf(op)) + "' does not apply to run-time values");

  auto [left, right] = unify(lhs, rhs, isDivision(op));
  if (left.type.isFloat() && (isBitwise(op) || op == Operator::FloorDiv))
    return fail("'" + Twine(spellingOf(op)) + "' needs integers, but its operands are " +
                left.type.str());
  if (left.type.isFp8() || (op == Operator::Div && left.type.isInt())) {
    Tensor wide = cast(left, F32);
    wide = arithmetic(op, wide, cast(right, F32), false);
    return left.type.isFp8() ? cast(wide, left.type) : wide;
  }
  return arithmetic(op, left, right, (lhs.literal ? rhs : lhs).tensor.type.isSigned());
}

Tensor TensorBuilder::arithmetic(Operator op, Tensor lhs, Tensor rhs, bool isSignedShift) {
  DType type = lhs.type;
  Value a = lhs.value;
  Value b = rhs.value;
  switch (op) {
  case Operator::Add:
    return type.isFloat() ? make<arith::AddFOp>(type, a, b) : make<arith::AddIOp>(type, a, b);
  case Operator::Sub:
    return type.isFloat() ? make<arith::SubFOp>(type, a, b) : make<arith::SubIOp>(type, a, b);
  case Operator::Mul:
    return type.isFloat() ? make<arith::MulFOp>(type, a, b) : make<arith::MulIOp>(type, a, b);
  case Operator::Div:
    return make<arith::DivFOp>(type, a, b);
  case Operator::FloorDiv:
    return type.isSigned() ? make<arith::DivSIOp>(type, a, b) : make<arith::DivUIOp>(type, a, b);
  case Operator::Mod:
    if (type.isFloat())
      return make<arith::RemFOp>(type, a, b);
    return type.isSigned() ? make<arith::RemSIOp>(type, a, b) : make<arith::RemUIOp>(type, a, b);
  case Operator::Shl:
    return make<arith::ShLIOp>(type, a, b);
  case Operator::Shr:
    return isSignedShift ? make<arith::ShRSIOp>(type, a, b) : make<arith::ShRUIOp>(type, a, b);
  case Operator::And:
    return make<arith::AndIOp>(type, a, b);
  case Operator::Or:
    return make<arith::OrIOp>(type, a, b);
  default:
    return make<arith::XOrIOp>(type, a, b);
  }
}

Tensor TensorBuilder::compare(Operator op, Tensor lhs, Tensor rhs) {
  using enum arith::CmpIPredicate;
  using enum arith::CmpFPredicate;
  constexpr arith::CmpIPredicate kSigned[] = {eq, ne, slt, sle, sgt, sge};
  constexpr arith::CmpIPredicate kUnsigned[] = {eq, ne, ult, ule, ugt, uge};
  constexpr arith::CmpFPredicate kFloat[] = {OEQ, UNE, OLT, OLE, OGT, OGE};
  size_t index = static_cast<size_t>(op) - static_cast<size_t>(Operator::Eq);
  if (lhs.type.isFp8()) {
    lhs = cast(lhs, F16);
    rhs = cast(rhs, F16);
  }
  if (lhs.type.isFloat())
    return make<arith::CmpFOp>(Bool, kFloat[index], lhs.value, rhs.value);
  return make<arith::CmpIOp>(Bool, (lhs.type.isSigned() ? kSigned : kUnsigned)[index], lhs.value,
                             rhs.value);
}

Tensor TensorBuilder::pointerArithmetic(Operator op, Tensor lhs, Tensor rhs) {
  if (isComparison(op) && lhs.type.isPointer() && rhs.type.isPointer()) {
    lhs = cast(lhs, U64);
    return binary(op, lhs, cast(rhs, U64));
  }
  if (op == Operator::Add && lhs.type.isInt())
    std::swap(lhs, rhs);
  if ((op != Operator::Add && op != Operator::Sub) || !rhs.type.isInt())
    return fail("'" + Twine(spellingOf(op)) + "' does not apply to " + lhs.str() + " and " +
                rhs.str() + "; a pointer moves by adding or subtracting an integer");
  rhs = cast(rhs, rhs.type.bits() == 64 || rhs.type == U32 ? I64 : I32);
  if (op == Operator::Sub)
    rhs = unary(Operator::Negate, rhs);
  broadcast({&lhs, &rhs});
  return make<tile::AddPtrOp>(lhs.type, lhs.value, rhs.value);
}

Tensor TensorBuilder::unary(Operator op, Tensor source) {
  DType type = source.type;
  if (op == Operator::Not && !type.isBool())
    return fail("'not' needs a bool, but this is " + source.str() + "; compare it with zero");
  if (type.isPointer() || (op == Operator::Invert && type.isFloat()))
    return fail("'" + Twine(spellingOf(op)) + "' does not apply to " + source.str());
  if (op == Operator::Plus)
    return source;
  if (op == Operator::Negate)
    return binary(Operator::Sub, constant(Literal::ofInt(0), type), source);
  return binary(Operator::Xor, source, constant(Literal::ofInt(-1), type));
}

Tensor TensorBuilder::flipSign(Tensor source) {
  if (!source.type.isFloat())
    return unary(Operator::Negate, source);
  if (!source.type.isFp8())
    return make<arith::NegFOp>(source.type, source.value);
  // Where there is no negative zero, its bits mean NaN, and both stay as they are.
  Tensor bits = bitcast(source, U8);
  Tensor flipped = binary(Operator::Xor, bits, Literal::ofInt(0x80));
  if (source.type == F8E4M3FNUZ || source.type == F8E5M2FNUZ) {
    Tensor size = binary(Operator::And, bits, Literal::ofInt(0x7F));
    flipped = select(cast(size, Bool), flipped, bits);
  }
  return bitcast(flipped, source.type);
}

Tensor TensorBuilder::extremum(bool isMax, Tensor lhs, Tensor rhs, bool propagatesNan) {
  if (lhs.type.isPointer() || rhs.type.isPointer())
    return fail("expected numbers, got " + lhs.str() + " and " + rhs.str());
  for (Tensor *operand : {&lhs, &rhs})
    if (operand->type == BF16)
      *operand = cast(*operand, F32);
  std::tie(lhs, rhs) = unify(lhs, rhs, false);
  DType type = lhs.type;
  if (type.isFp8()) {
    lhs = cast(lhs, F16);
    return cast(extremum(isMax, lhs, cast(rhs, F16), propagatesNan), type);
  }
  Value a = lhs.value;
  Value b = rhs.value;
  if (type.isFloat() && propagatesNan)
    return isMax ? make<arith::MaximumFOp>(type, a, b) : make<arith::MinimumFOp>(type, a, b);
  if (type.isFloat())
    return isMax ? make<arith::MaxNumFOp>(type, a, b) : make<arith::MinNumFOp>(type, a, b);
  if (type.isSigned())
    return isMax ? make<arith::MaxSIOp>(type, a, b) : make<arith::MinSIOp>(type, a, b);
  return isMax ? make<arith::MaxUIOp>(type, a, b) : make<arith::MinUIOp>(type, a, b);
}

Tensor TensorBuilder::select(Tensor condition, const Operand &lhs, const Operand &rhs) {
  condition = cast(condition, Bool);
  Tensor left = lhs.tensor;
  Tensor right = rhs.tensor;
  if (lhs.literal && rhs.literal) {
    left = materialize(lhs);
    std::tie(left, right) = unify(left, materialize(rhs), false);
  } else if (!left.type.isPointer() && !right.type.isPointer()) {
    std::tie(left, right) = unify(lhs, rhs, false);
  } else if (left.type != right.type) {
    return fail("cannot choose between " + materialize(lhs).str() + " and " +
                materialize(rhs).str());
  }
  broadcast({&condition, &left, &right});
  return make<arith::SelectOp>(left.type, condition.value, left.value, right.value);
}

Tensor TensorBuilder::math(StringRef name, ArrayRef<Operand> operands, bool isLibdevice) {
  SmallVector<const tile::MathFunction *, 2> overloads;
  if (isLibdevice)
    overloads = tile::libdeviceOverloads(name);
  else
    for (const tile::MathFunction &function : tile::allMathFunctions())
      if (name == StringRef(function.name))
        overloads.push_back(&function);

  Tensors given;
  for (const Operand &operand : operands)
    given.push_back(materialize(operand));
  for (bool convertsLiterals : {false, true}) {
    for (const tile::MathFunction *function : overloads) {
      auto fitsAt = [&](size_t i) {
        return accepts(typeOfLetter(function->operands[i]), operands[i], given[i],
                       convertsLiterals);
      };
      if (function->arity() != given.size() || !llvm::all_of(llvm::seq(given.size()), fitsAt))
        continue;
      for (auto [tensor, operand, letter] : llvm::zip(given, operands, function->operands))
        if (convertsLiterals && operand.literal)
          tensor = constant(*operand.literal, typeOfLetter(letter));
      broadcast(llvm::to_vector(llvm::make_pointer_range(given)));
      DType result = typeOfLetter(function->result);
      return make<tile::MathOp>(result, typeOf(result, given[0].shape()), function->name,
                                llvm::map_to_vector(given, [](Tensor t) { return t.value; }));
    }
  }
  auto spell = [](const tile::MathFunction *function) {
    return listTypes(llvm::map_to_vector(function->operands, typeOfLetter));
  };
  return fail("'" + name + "' takes " + llvm::join(llvm::map_range(overloads, spell), " or ") +
              ", not " + listTypes(llvm::map_to_vector(given, [](Tensor t) { return t.type; })) +
              "; convert with '.to'");
}

Tensor TensorBuilder::dot(Tensor lhs, Tensor rhs, Tensor accumulator, tile::Precision precision,
                          ArrayRef<Tensor> scales) {
  auto refuse = [&](const Twine &reason) {
    return fail("cannot multiply " + lhs.str() + " by " + rhs.str() + ": " + reason);
  };
  size_t rank = lhs.rank();
  if (rank != rhs.rank() || (rank != 2 && rank != 3))
    return refuse("both must have two dimensions, or both three");
  if (lhs.shape().drop_back(2) != rhs.shape().drop_back(2))
    return refuse("the batch sizes differ");
  bool isScaled = !scales.empty();
  int64_t left = lhs.shape().back() * (isScaled && lhs.type == U8 ? 2 : 1);
  int64_t right = rhs.shape()[rank - 2] * (isScaled && rhs.type == U8 ? 2 : 1);
  if (left != right)
    return refuse("the inner sides are " + Twine(left) + " and " + Twine(right));
  if (!isScaled && lhs.type != rhs.type && !(lhs.type.isFp8() && rhs.type.isFp8()))
    return refuse("the element types differ; convert one with '.to'");
  if (!isScaled && !lhs.type.isFloat() && lhs.type != I8)
    return refuse("the elements must be floats or int8");

  DType type = lhs.type == I8 ? I32 : lhs.type == F64 ? F64 : F32;
  Shape shape(lhs.shape());
  shape.back() = rhs.shape().back();
  if (!accumulator)
    accumulator = zero(type, shape);
  if (accumulator.type != type || accumulator.shape() != ShapeRef(shape))
    return fail("the product is " + type.str() + formatShape(shape) + ", but the accumulator is " +
                accumulator.str());
  auto factors = llvm::map_to_vector(scales, [](const Tensor &scale) { return scale.value; });
  return make<tile::DotOp>(type, typeOf(type, shape), lhs.value, rhs.value, accumulator.value,
                           lhs.type == F32 ? precision : tile::Precision::Ieee,
                           ValueRange(factors));
}

} // namespace nereid::frontend
