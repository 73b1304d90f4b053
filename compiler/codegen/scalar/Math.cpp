#include "compiler/codegen/scalar/Math.h"

#include "compiler/codegen/scalar/Predication.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <numbers>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::ArrayRef;
using llvm::StringRef;
using llvm::Value;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::log2e;

// Minimax fits of the relative error, lowest power first. Each is within half a unit in the last
// place before rounding.

/// (log(1 + f) - f) / f^2 for |f| <= 1/3.
constexpr float kLogSeries[] = {-0.499999374F, 0.333331972F, -0.250078201F, 0.200111687F,
                                -0.164159611F, 0.139958084F, -0.153885409F, 0.140263513F};
/// (tanh(x) / x - 1) / x^2 in powers of x^2, for |x| <= 0.5.
constexpr float kTanhSeries[] = {-0.333331436F, 0.13325879F, -0.0530454926F, 0.017241491F};
/// erf(x) / x in powers of x^2, for |x| <= 0.9.
constexpr float kErfSeries[] = {1.12837911F,    -0.376125246F,  0.112821408F,
                                -0.0267789084F, 0.00501196273F, -0.000609036011F};
/// log2(erfc(x)) for x >= 0.9.
constexpr float kErfTail[] = {-0.00262895599F, -1.61639237F,  -0.938406348F,
                              -0.131751001F,   0.0225819051F, -0.00181979605F};
/// (sin(x) / x - 1) / x^2 and cos(x) in powers of x^2, for |x| <= pi/4.
constexpr float kSineSeries[] = {-0.166666546F, 0.00833216087F, -0.000195152959F};
constexpr float kCosineSeries[] = {1, -0.5F, 0.0416666457F, -0.00138873163F, 2.44331571e-5F};

/// Adding this rounds a small float to a whole number, and leaves that in the sum's low bits.
constexpr double kRoundingShift = 0x1.8p23;

/// Whether a float is a positive, normal constant plus an exponential, as in a sigmoid. It is then
/// never subnormal.
bool isSigmoidDivisor(const ScalarIsa &isa, Value *x) {
  using namespace llvm::PatternMatch;
  uint64_t lane = 0;
  if (Value *pair = nullptr; match(x, m_ExtractElt(m_Value(pair), m_ConstantInt(lane))))
    x = pair;
  const llvm::APFloat *constant = nullptr;
  Value *term = nullptr;
  if (!match(x, m_c_FAdd(m_Value(term), m_APFloat(constant))) || constant->isNegative() ||
      !constant->isNormal())
    return false;
  if (term->getType()->isVectorTy())
    term = llvm::findScalarElement(term, lane);
  auto *call = llvm::dyn_cast_if_present<llvm::IntrinsicInst>(term);
  return call && call->getIntrinsicID() == isa.intrinsicFor(Approximation::Exp2);
}

class MathEmitter {
public:
  explicit MathEmitter(ScalarIsa &isa) : isa(isa), builder(isa.builder) {}

  // Each of these gives null for a name that is not its own.
  Value *integer(StringRef name, ArrayRef<Value *> operands);
  Value *exact(StringRef name, ArrayRef<Value *> operands);
  Value *classification(StringRef name, Value *x);
  Value *hardware(StringRef name, ArrayRef<Value *> operands);
  Value *composite(StringRef name, ArrayRef<Value *> operands);

  Value *library(StringRef name, ArrayRef<Value *> operands);
  Value *divide(Value *dividend, Value *divisor, bool isRounded);
  Scalars preciseSines(ArrayRef<Value *> angles, bool cosine);

private:
  static Value *like(Value *x, double value) { return llvm::ConstantFP::get(x->getType(), value); }
  Value *times(Value *x, double factor) { return builder.CreateFMul(x, like(x, factor)); }
  Value *fma(Value *a, Value *b, Value *c) { return builder.CreateFMA(a, b, c); }
  Value *abs(Value *x) { return builder.CreateUnaryIntrinsic(intrinsic::fabs, x); }
  Value *below(Value *x, double bound) { return builder.CreateFCmpOLT(x, like(x, bound)); }
  Value *above(Value *x, double bound) { return builder.CreateFCmpOGT(x, like(x, bound)); }
  Value *bitsOf(Value *x) {
    return builder.CreateBitCast(x, builder.getIntNTy(x->getType()->getPrimitiveSizeInBits()));
  }
  Value *approximate(Approximation function, Value *x) {
    return builder.CreateIntrinsic(x->getType(), isa.intrinsicFor(function), {x});
  }
  Value *exp2(Value *x) { return approximate(Approximation::Exp2, x); }
  Value *log2(Value *x) { return approximate(Approximation::Log2, x); }
  Value *reciprocal(Value *x) { return approximate(Approximation::Reciprocal, x); }

  Value *polynomial(Value *x, ArrayRef<float> coefficients);
  Value *nearSine(Value *x, bool cosine);
  Value *preciseExp(Value *x);
  Value *preciseLog(Value *x, bool binary);
  Value *absoluteTanh(Value *x);
  Value *tanh(Value *x);
  Value *erf(Value *x);
  Value *round(Value *x);

  ScalarIsa &isa;
  Builder &builder;
};

Value *MathEmitter::polynomial(Value *x, ArrayRef<float> coefficients) {
  Value *sum = like(x, coefficients.back());
  for (float coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, like(x, coefficient));
  return sum;
}

/// Takes off a whole number of quarter turns, in three steps that stay exact up to a limit.
Value *MathEmitter::nearSine(Value *x, bool cosine) {
  constexpr float kQuarterTurn[] = {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
  Value *rest = abs(x);
  Value *shifted = fma(rest, like(x, 2 * std::numbers::inv_pi), like(x, kRoundingShift));
  Value *turns = builder.CreateFSub(shifted, like(x, kRoundingShift));
  for (float part : kQuarterTurn)
    rest = fma(turns, like(x, -part), rest);
  Value *square = builder.CreateFMul(rest, rest);
  Value *odd = fma(polynomial(square, kSineSeries), builder.CreateFMul(square, rest), rest);
  Value *even = polynomial(square, kCosineSeries);

  Value *quadrant = builder.CreateAdd(bitsOf(shifted), builder.getInt32(cosine ? 1 : 0));
  Value *size =
      builder.CreateSelect(builder.CreateIsNull(builder.CreateAnd(quadrant, 1)), odd, even);
  Value *sign = builder.CreateShl(quadrant, 30);
  sign = builder.CreateAnd(cosine ? sign : builder.CreateXor(sign, bitsOf(x)), 1U << 31);
  return builder.CreateBitCast(builder.CreateXor(bitsOf(size), sign), x->getType());
}

/// Beyond that limit the library reduces with all the digits of pi, in ten times as much code. All
/// angles share one copy of it, in a loop that moves them past the first place.
Scalars MathEmitter::preciseSines(ArrayRef<Value *> angles, bool cosine) {
  constexpr double kLimit = 1e5;
  Value *largest = like(angles[0], 0);
  Scalars state(angles);
  for (Value *x : angles) {
    state.push_back(nearSine(x, cosine));
    largest = builder.CreateMaxNum(largest, abs(x));
  }
  state.push_back(builder.CreateSelect(above(largest, kLimit), builder.getInt32(angles.size()),
                                       builder.getInt32(0)));
  state = emitCountdown(builder, state, [&](Scalars &next) {
    auto results = next.begin() + angles.size();
    *results = builder.CreateSelect(above(abs(next[0]), kLimit),
                                    library(cosine ? "cos" : "sin", next[0]), *results);
    std::rotate(next.begin(), next.begin() + 1, results);
    std::rotate(results, results + 1, results + angles.size());
  });
  return Scalars(ArrayRef(state).slice(angles.size(), angles.size()));
}

/// 2^n 2^f, where n is the nearest exponent of a normal float. Then |f| <= 1/2, unless the result
/// is near an end of the range, and the last product makes subnormal results.
Value *MathEmitter::preciseExp(Value *x) {
  constexpr auto kHead = static_cast<float>(log2e);
  constexpr double kBiased = kRoundingShift + 127;
  Value *shifted = fma(x, like(x, kHead), like(x, kBiased));
  shifted = builder.CreateMinNum(builder.CreateMaxNum(shifted, like(x, kBiased - 126)),
                                 like(x, kBiased + 127));
  Value *negated = builder.CreateFSub(like(x, kBiased), shifted);
  Value *rest = fma(x, like(x, log2e - kHead), fma(x, like(x, kHead), negated));
  Value *power = builder.CreateBitCast(builder.CreateShl(bitsOf(shifted), 23), x->getType());
  return builder.CreateFMul(exp2(rest), power);
}

/// An approximate logarithm may have a small absolute error only, which near 1 is a large relative
/// one. So write x as 2^e (1 + f) with |f| <= 1/3, and sum a series.
Value *MathEmitter::preciseLog(Value *x, bool binary) {
  if (Value *native = isa.preciseLog(x, binary))
    return native;
  constexpr uint32_t kTwoThirds = 0x3f2aaaab;
  Value *isSubnormal = below(x, 0x1p-126);
  Value *bits = bitsOf(builder.CreateSelect(isSubnormal, times(x, 0x1p23), x));
  Value *shifted =
      builder.CreateAnd(builder.CreateSub(bits, builder.getInt32(kTwoThirds)), 0xff800000);
  Value *f = builder.CreateFSub(
      builder.CreateBitCast(builder.CreateSub(bits, shifted), x->getType()), like(x, 1));
  Value *e = fma(builder.CreateSIToFP(shifted, x->getType()), like(x, 0x1p-23),
                 builder.CreateSelect(isSubnormal, like(x, -23), like(x, 0)));
  Value *log = fma(builder.CreateFMul(polynomial(f, kLogSeries), f), f, f);
  Value *result = binary ? fma(log, like(x, log2e), e) : fma(e, like(x, ln2), log);
  // The instruction is right for zero, negative numbers, infinity and NaN.
  Value *isOrdinary = builder.CreateAnd(above(x, 0), below(x, INFINITY));
  return builder.CreateSelect(isOrdinary, result, log2(builder.CreateBitCast(bits, x->getType())));
}

/// 1 - 2 / (1 + e^2x)
Value *MathEmitter::absoluteTanh(Value *x) {
  Value *sum = builder.CreateFAdd(exp2(times(x, 2 * log2e)), like(x, 1));
  return fma(reciprocal(sum), like(x, -2), like(x, 1));
}

Value *MathEmitter::tanh(Value *x) {
  Value *square = builder.CreateFMul(x, x);
  Value *series = builder.CreateFMul(x, fma(polynomial(square, kTanhSeries), square, like(x, 1)));
  Value *isSmall = below(square, 0.25);
  return builder.CreateSelect(isSmall, series, absoluteTanh(x));
}

Value *MathEmitter::erf(Value *x) {
  Value *series = builder.CreateFMul(x, polynomial(builder.CreateFMul(x, x), kErfSeries));
  Value *size = abs(x);
  Value *tail =
      builder.CreateCopySign(builder.CreateFSub(like(x, 1), exp2(polynomial(size, kErfTail))), x);
  return builder.CreateSelect(below(size, 0.9), series, tail);
}

/// Halves go away from zero.
Value *MathEmitter::round(Value *x) {
  Value *whole = builder.CreateUnaryIntrinsic(intrinsic::trunc, x);
  Value *stays = builder.CreateFCmpULT(abs(builder.CreateFSub(x, whole)), like(x, 0.5));
  return builder.CreateSelect(stays, whole,
                              builder.CreateFAdd(whole, builder.CreateCopySign(like(x, 1), x)));
}

Value *MathEmitter::divide(Value *dividend, Value *divisor, bool isRounded) {
  if (auto *constant = llvm::dyn_cast<llvm::ConstantFP>(divisor)) {
    if (llvm::isa<llvm::Constant>(dividend) && dividend->getType()->isFloatTy())
      return builder.CreateFDiv(dividend, divisor);
    if (llvm::APFloat inverse(0.0F); constant->getValue().getExactInverse(&inverse))
      return times(dividend, inverse.convertToFloat());
  }
  // Like the exponential itself, a sigmoid then gives zero for a subnormal.
  bool isNormal = isSigmoidDivisor(isa, divisor);
  if (isNormal && dividend == like(divisor, 1))
    return reciprocal(divisor);
  if (Value *native = isa.divide(dividend, divisor))
    return native;
  // By a reciprocal, 41 / 41 is less than 1.
  if (isRounded)
    return builder.CreateFDiv(dividend, dividend->getType()->isVectorTy()
                                            ? builder.CreateVectorSplat(2, divisor)
                                            : divisor);
  // Scale both so that neither the divisor nor its reciprocal is subnormal.
  Value *size = abs(divisor);
  Value *scale = like(size, 1);
  if (!isNormal)
    scale = builder.CreateSelect(below(size, 0x1p-126), like(size, 0x1p24), scale);
  scale = builder.CreateSelect(above(size, 0x1p126), like(size, 0.25), scale);
  Value *inverse = reciprocal(builder.CreateFMul(divisor, scale));
  for (Value *factor : {scale, inverse})
    dividend = builder.CreateFMul(dividend, dividend->getType()->isVectorTy()
                                                ? builder.CreateVectorSplat(2, factor)
                                                : factor);
  return dividend;
}

Value *MathEmitter::integer(StringRef name, ArrayRef<Value *> operands) {
  Value *x = operands[0];
  auto word = [&](Value *count) { return builder.CreateTrunc(count, builder.getInt32Ty()); };
  if (name == "abs")
    return builder.CreateBinaryIntrinsic(intrinsic::abs, x, builder.getFalse());
  if (name == "brev")
    return builder.CreateUnaryIntrinsic(intrinsic::bitreverse, x);
  if (name == "popc")
    return word(builder.CreateUnaryIntrinsic(intrinsic::ctpop, x));
  if (name == "clz")
    return word(builder.CreateBinaryIntrinsic(intrinsic::ctlz, x, builder.getFalse()));
  if (name == "ffs") {
    Value *zeros = word(builder.CreateBinaryIntrinsic(intrinsic::cttz, x, builder.getFalse()));
    Value *position = builder.CreateAdd(zeros, builder.getInt32(1));
    return builder.CreateSelect(builder.CreateIsNull(x), builder.getInt32(0), position);
  }
  if (name == "umulhi") {
    unsigned bits = x->getType()->getIntegerBitWidth();
    Value *lhs = builder.CreateZExt(x, builder.getIntNTy(2 * bits));
    Value *product = builder.CreateMul(lhs, builder.CreateZExt(operands[1], lhs->getType()));
    return builder.CreateTrunc(builder.CreateLShr(product, bits), x->getType());
  }
  return builder.CreateBitCast(x, name == "int_as_float" ? builder.getFloatTy()
                                                         : builder.getDoubleTy());
}

Value *MathEmitter::exact(StringRef name, ArrayRef<Value *> operands) {
  Value *x = operands[0];
  intrinsic::ID id = llvm::StringSwitch<intrinsic::ID>(name)
                         .Case("abs", intrinsic::fabs)
                         .Case("floor", intrinsic::floor)
                         .Case("ceil", intrinsic::ceil)
                         .Case("trunc", intrinsic::trunc)
                         .Case("rint", intrinsic::rint)
                         .Case("fma", intrinsic::fma)
                         .Case("copysign", intrinsic::copysign)
                         .Case("sqrt_rn", intrinsic::sqrt)
                         .Default(intrinsic::not_intrinsic);
  if (id != intrinsic::not_intrinsic)
    return builder.CreateIntrinsic(x->getType(), id, operands);
  if (name == "add_rn")
    return builder.CreateFAdd(x, operands[1]);
  if (name == "sub_rn")
    return builder.CreateFSub(x, operands[1]);
  if (name == "mul_rn")
    return builder.CreateFMul(x, operands[1]);
  if (name == "div_rn")
    return builder.CreateFDiv(x, operands[1]);
  if (name == "rcp_rn")
    return builder.CreateFDiv(like(x, 1), x);
  if (name == "round")
    return round(x);
  if (name == "saturatef")
    return builder.CreateMinNum(builder.CreateMaxNum(x, like(x, 0)), like(x, 1));
  if (name == "fdim") {
    Value *difference = builder.CreateFSub(x, operands[1]);
    return builder.CreateSelect(builder.CreateFCmpOLE(x, operands[1]), like(x, 0), difference);
  }
  if (name == "llrint" || name == "llround" || name == "float2int_rn")
    return emitFloatToInteger(builder, exact(name == "llround" ? "round" : "rint", x),
                              builder.getIntNTy(name.starts_with("ll") ? 64 : 32), true);
  return nullptr;
}

Value *MathEmitter::classification(StringRef name, Value *x) {
  if (name == "isnan")
    return builder.CreateFCmpUNO(x, x);
  if (name == "isinf")
    return builder.CreateFCmpOEQ(abs(x), like(x, INFINITY));
  if (name == "isfinite")
    return below(abs(x), INFINITY);
  if (name == "signbit")
    return builder.CreateZExt(builder.CreateIsNeg(bitsOf(x)), builder.getInt32Ty());
  if (name == "float_as_int" || name == "double_as_longlong")
    return bitsOf(x);
  return nullptr;
}

Value *MathEmitter::hardware(StringRef name, ArrayRef<Value *> operands) {
  Value *x = operands[0];
  if (!x->getType()->isFloatTy())
    return nullptr;
  if (name == "exp2")
    return exp2(x);
  if (name == "exp" || name == "exp10_fast")
    return exp2(times(x, name == "exp" ? log2e : ln10 * log2e));
  if (name == "sqrt")
    return approximate(Approximation::Sqrt, x);
  if (name == "rsqrt")
    return approximate(Approximation::Rsqrt, x);
  if (name == "log2_fast")
    return log2(x);
  if (name == "log_fast" || name == "log10_fast")
    return times(log2(x), name == "log_fast" ? ln2 : ln2 / ln10);
  if (name == "sin_fast" || name == "cos_fast")
    return isa.fastSine(x, name == "cos_fast");
  if (name == "sin" || name == "cos")
    return preciseSines(x, name == "cos").front();
  if (name == "tan_fast") {
    Value *sine = isa.fastSine(x, /*cosine=*/false);
    return builder.CreateFMul(sine, reciprocal(isa.fastSine(x, /*cosine=*/true)));
  }
  if (name == "pow_fast")
    return exp2(builder.CreateFMul(log2(x), operands[1]));
  if (name == "div_fast")
    return builder.CreateFMul(x, reciprocal(operands[1]));
  if (name == "exp_precise")
    return preciseExp(x);
  if (name == "log" || name == "log2")
    return preciseLog(x, name == "log2");
  if (name == "tanh_abs")
    return absoluteTanh(x);
  if (name == "tanh")
    return tanh(x);
  return name == "erf" ? erf(x) : nullptr;
}

Value *MathEmitter::composite(StringRef name, ArrayRef<Value *> operands) {
  Value *x = operands[0];
  if (name == "sqrt")
    return exact("sqrt_rn", x);
  if (name == "rsqrt")
    return exact("rcp_rn", exact("sqrt_rn", x));
  if (name == "exp_precise")
    return library("exp", x);
  if (name == "normcdf")
    return times(library("erfc", times(x, -1 / std::numbers::sqrt2)), 0.5);
  if (name == "lgamma" && x->getType()->isFloatTy()) // The library gives minus infinity for itself.
    return builder.CreateSelect(classification("isinf", x), abs(x), library(name, x));
  if (name != "pow")
    return nullptr;
  if (operands[1] == llvm::ConstantInt::get(builder.getInt32Ty(), 2) || operands[1] == like(x, 2))
    return builder.CreateFMul(x, x);
  return library(operands[1]->getType()->isIntegerTy() ? "pown" : "pow", operands);
}

/// The names that this may call are listed in compiler/backend/CMakeLists.txt.
Value *MathEmitter::library(StringRef name, ArrayRef<Value *> operands) {
  std::string symbol = ("_Z" + llvm::Twine(name.size()) + name).str();
  llvm::SmallVector<llvm::Type *, 2> types;
  for (Value *operand : operands) {
    types.push_back(operand->getType());
    symbol += types.back()->isFloatTy() ? 'f' : types.back()->isDoubleTy() ? 'd' : 'i';
  }
  llvm::Type *result = name == "ilogb" ? builder.getInt32Ty() : types[0];
  llvm::CallInst *call =
      builder.CreateCall(builder.GetInsertBlock()->getModule()->getOrInsertFunction(
                             symbol, llvm::FunctionType::get(result, types, /*isVarArg=*/false)),
                         operands);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

} // namespace

Scalars emitSines(ScalarIsa &isa, ArrayRef<Value *> angles, bool cosine) {
  constexpr size_t kAtOnce = 8; // Each holds a register until all are done.
  Scalars all;
  for (size_t first = 0; first < angles.size(); first += kAtOnce)
    all.append(MathEmitter(isa).preciseSines(angles.drop_front(first).take_front(kAtOnce), cosine));
  return all;
}

Value *emitMath(ScalarIsa &isa, StringRef name, ArrayRef<Value *> operands) {
  MathEmitter math(isa);
  if (operands[0]->getType()->isIntegerTy())
    return math.integer(name, operands);
  Value *result = math.hardware(name, operands);
  if (!result)
    result = math.exact(name, operands);
  if (!result)
    result = math.classification(name, operands[0]);
  if (!result)
    result = math.composite(name, operands);
  return result ? result : math.library(name, operands);
}

Value *emitDivision(ScalarIsa &isa, Value *dividend, Value *divisor, bool isRounded) {
  return MathEmitter(isa).divide(dividend, divisor, isRounded);
}

// Both vendors' instructions saturate, which LLVM's saturating form would spell out again.
Value *emitFloatToInteger(Builder &builder, Value *value, llvm::Type *type, bool isSigned) {
  if (llvm::isa<llvm::Constant>(value))
    return builder.CreateIntrinsic(type, isSigned ? intrinsic::fptosi_sat : intrinsic::fptoui_sat,
                                   {value});
  return builder.CreateFreeze(isSigned ? builder.CreateFPToSI(value, type)
                                       : builder.CreateFPToUI(value, type));
}

} // namespace nereid::codegen
