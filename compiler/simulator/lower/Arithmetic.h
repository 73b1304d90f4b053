// Scalar arithmetic, shared by LLVM's instructions and both vendors' assembly.
#pragma once

#include "compiler/simulator/lower/Builder.h"

namespace nereid::simulator {

/// Those marked so read their operands as signed if the type is. Division by zero gives all ones,
/// and a shift by the width or more shifts everything out.
enum class IntegerOp : uint8_t {
  Add,
  Sub,
  Mul,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,  ///< By sign.
  Div,         ///< By sign.
  Rem,         ///< By sign.
  Min,         ///< By sign.
  Max,         ///< By sign.
  MulHigh,     ///< By sign.
  AddSaturate, ///< By sign.
  SubSaturate, ///< By sign.
  Abs,
  CountOnes,
  LeadingZeros,
  TrailingZeros,
  ReverseBits,
};

enum class FloatOp : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Fma,
  Sqrt,
  Rem,
  Min, ///< Ignores a NaN.
  Max,
  Minimum, ///< Gives a NaN.
  Maximum,
  Neg,
  Abs,
  CopySign,
  FlushDenormal,
};

/// A comparison is the set of outcomes for which it holds, as in LLVM's `fcmp`.
enum Outcome : uint8_t { Equal = 1, Greater = 2, Less = 4, Unordered = 8 };

using RealFunction = double (*)(double, double, double);

Row integerOp(Builder &b, IntegerOp op, Type type, Row x, Row y = Builder::kZero);
Row floatOp(Builder &b, FloatOp op, Type type, Row x, Row y = Builder::kZero,
            Row z = Builder::kZero, Rounding rounding = Rounding::NearestEven);
/// Computes in double precision, and rounds to the type.
Row realOp(Builder &b, RealFunction function, Type type, Row x, Row y = Builder::kZero,
           Row z = Builder::kZero);
/// `exp2`, `rsqrt`, `floor` and so on, by their usual names, or null. An instruction that
/// approximates one of them gets the rounded exact value.
RealFunction findRealFunction(std::string_view name);

Row compare(Builder &b, unsigned outcomes, Type type, Row x, Row y);
/// Whether a float is in one of the classes, numbered as in `llvm.is.fpclass`.
Row classify(Builder &b, Type type, Row x, Row classes);
/// `x * 2^exponent`.
Row scale(Builder &b, Type type, Row x, Row exponent, unsigned exponentBits);
/// The fraction and the `i32` exponent, as C's `frexp` gives them.
Rows splitExponent(Builder &b, Type type, Row x);

/// Between any two types. Floats clamp on the way to an integer; integers wrap, or clamp with
/// `saturate`.
Row convert(Builder &b, Type from, Type to, Row x, Rounding rounding = Rounding::NearestEven,
            bool saturate = false);

Row extractBits(Builder &b, Row x, unsigned offset, unsigned bits);
/// The upper half of `high:low` shifted left by `amount % bits`, or the lower half shifted right.
Row funnelShift(Builder &b, unsigned bits, Row high, Row low, Row amount, bool left);
/// The same bits, lowest first, in rows of another width.
Rows regroup(Builder &b, const Rows &rows, unsigned fromBits, unsigned toBits);

} // namespace nereid::simulator
