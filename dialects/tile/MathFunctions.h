// The functions of `tile.math`.
#pragma once

#include <mlir/IR/TypeRange.h>

#include <string_view>

namespace nereid::tile {

/// One overload of a function. Operands and result have one shape.
///
/// `exp`, `exp2`, `sqrt` and `rsqrt` of `f32` are the hardware's approximations, as are the names
/// that end in `_fast`. `tanh_abs` is a `tanh` whose error is small only in absolute terms. The
/// rest are accurate to a few units in the last place.
///
/// `scaled_e2m1` and its like multiply the code in a byte by a power of two, or by NaN. Only chips
/// with `Fp4Casts` have them.
struct MathFunction {
  std::string_view name;
  /// One letter a type: `b` is `i1`, `c` is `i8`, `i` is `i32`, `l` is `i64`, `h` is `bf16`, `f` is
  /// `f32` and `d` is `f64`.
  char result;
  std::string_view operands;

  unsigned arity() const { return operands.size(); }
  mlir::Type operandType(unsigned index, mlir::MLIRContext *context) const;
  mlir::Type resultType(mlir::MLIRContext *context) const;
};

llvm::ArrayRef<MathFunction> allMathFunctions();

/// The overload of `tile.math "name"` for these scalars or tiles, or null. Each function of
/// `tl.math` has its own name here, except that `abs` takes no narrow type and `fdiv` is `divf`.
const MathFunction *findMathFunction(llvm::StringRef name, mlir::TypeRange operands);

/// The overload that `libdevice.name` means for these scalars or tiles, or null.
const MathFunction *findLibdeviceFunction(llvm::StringRef name, mlir::TypeRange operands);

/// All overloads of `libdevice.name`, for an error message; none if there is no such function.
llvm::SmallVector<const MathFunction *, 2> libdeviceOverloads(llvm::StringRef name);

} // namespace nereid::tile
