#include "dialects/tile/MathFunctions.h"

#include <llvm/ADT/StringSwitch.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/TypeUtilities.h>

namespace nereid::tile {
namespace {

// clang-format off
#define UNARY(name) {name, 'f', "f"}, {name, 'd', "d"}
#define BINARY(name) {name, 'f', "ff"}, {name, 'd', "dd"}
#define FLOAT_TO(result, name) {name, result, "f"}, {name, result, "d"}
constexpr MathFunction kFunctions[] = {
  // `tl.math`
  UNARY("exp"), UNARY("exp2"), UNARY("log"), UNARY("log2"), UNARY("sqrt"), UNARY("rsqrt"),
  UNARY("sin"), UNARY("cos"), UNARY("erf"), UNARY("floor"), UNARY("ceil"), UNARY("abs"),
  UNARY("sqrt_rn"), BINARY("div_rn"), {"fma", 'f', "fff"}, {"fma", 'd', "ddd"},
  {"abs", 'i', "i"}, {"abs", 'l', "l"}, {"umulhi", 'i', "ii"}, {"umulhi", 'l', "ll"},

  // Approximations
  {"tanh_abs", 'f', "f"}, {"exp10_fast", 'f', "f"}, {"log_fast", 'f', "f"}, {"log2_fast", 'f', "f"},
  {"log10_fast", 'f', "f"}, {"sin_fast", 'f', "f"}, {"cos_fast", 'f', "f"}, {"tan_fast", 'f', "f"},
  {"pow_fast", 'f', "ff"}, {"div_fast", 'f', "ff"},

  // Elementary and special functions
  UNARY("exp_precise"), UNARY("exp10"), UNARY("expm1"), UNARY("log10"), UNARY("log1p"),
  UNARY("tan"), UNARY("sinpi"), UNARY("cospi"), UNARY("asin"), UNARY("acos"), UNARY("atan"),
  UNARY("sinh"), UNARY("cosh"), UNARY("tanh"), UNARY("asinh"), UNARY("acosh"), UNARY("atanh"),
  UNARY("cbrt"), UNARY("erfc"), UNARY("lgamma"), UNARY("tgamma"), UNARY("normcdf"),
  BINARY("atan2"), BINARY("hypot"), BINARY("pow"), {"pow", 'f', "fi"}, {"pow", 'd', "di"},

  // Rounding and exact operations
  UNARY("trunc"), UNARY("rint"), UNARY("round"), UNARY("logb"), UNARY("rcp_rn"),
  BINARY("add_rn"), BINARY("sub_rn"), BINARY("mul_rn"), BINARY("copysign"), BINARY("fdim"),
  BINARY("fmod"), BINARY("remainder"), BINARY("nextafter"), {"saturatef", 'f', "f"},
  {"ldexp", 'f', "fi"}, {"ldexp", 'd', "di"},
  FLOAT_TO('l', "llrint"), FLOAT_TO('l', "llround"), FLOAT_TO('i', "ilogb"),
  FLOAT_TO('i', "float2int_rn"), FLOAT_TO('i', "signbit"),
  FLOAT_TO('b', "isnan"), FLOAT_TO('b', "isinf"), FLOAT_TO('b', "isfinite"),

  // Bits
  {"clz", 'i', "i"}, {"clz", 'i', "l"}, {"popc", 'i', "i"}, {"popc", 'i', "l"},
  {"ffs", 'i', "i"}, {"ffs", 'i', "l"}, {"brev", 'i', "i"}, {"brev", 'l', "l"},
  {"float_as_int", 'i', "f"}, {"int_as_float", 'f', "i"},
  {"double_as_longlong", 'l', "d"}, {"longlong_as_double", 'd', "l"},

  // Microscaling formats
  {"scaled_e2m1", 'h', "cf"}, {"scaled_e4m3", 'h', "cf"}, {"scaled_e5m2", 'h', "cf"},
};
#undef UNARY
#undef BINARY
#undef FLOAT_TO
// clang-format on

mlir::Type typeOf(char letter, mlir::MLIRContext *context) {
  switch (letter) {
  case 'f':
    return mlir::Float32Type::get(context);
  case 'd':
    return mlir::Float64Type::get(context);
  case 'h':
    return mlir::BFloat16Type::get(context);
  case 'c':
    return mlir::IntegerType::get(context, 8);
  case 'b':
    return mlir::IntegerType::get(context, 1);
  default:
    return mlir::IntegerType::get(context, letter == 'i' ? 32 : 64);
  }
}

/// The name here of a libdevice function; empty for our own names that libdevice lacks.
llvm::StringRef fromLibdevice(llvm::StringRef name) {
  if (name.ends_with("_fast") || name.starts_with("scaled_") || name == "exp_precise" ||
      name == "tanh_abs" || name == "isfinite" || name == "umulhi")
    return "";
  return llvm::StringSwitch<llvm::StringRef>(name)
      .Case("exp", "exp_precise")
      .Case("fast_expf", "exp")
      .Case("fast_exp10f", "exp10_fast")
      .Case("fast_logf", "log_fast")
      .Case("fast_log2f", "log2_fast")
      .Case("fast_log10f", "log10_fast")
      .Case("fast_sinf", "sin_fast")
      .Case("fast_cosf", "cos_fast")
      .Case("fast_tanf", "tan_fast")
      .Case("fast_tanhf", "tanh")
      .Case("fast_powf", "pow_fast")
      .Case("fast_dividef", "div_fast")
      .Case("finitef", "isfinite")
      .Case("isfinited", "isfinite")
      .Case("nearbyint", "rint")
      .Case("scalbn", "ldexp")
      .Case("fma_rn", "fma")
      .Case("double2int_rn", "float2int_rn")
      .Case("float2ll_rn", "llrint")
      .Case("double2ll_rn", "llrint")
      .Default(name);
}

} // namespace

mlir::Type MathFunction::operandType(unsigned index, mlir::MLIRContext *context) const {
  return typeOf(operands[index], context);
}

mlir::Type MathFunction::resultType(mlir::MLIRContext *context) const {
  return typeOf(result, context);
}

llvm::ArrayRef<MathFunction> allMathFunctions() { return kFunctions; }

const MathFunction *findMathFunction(llvm::StringRef name, mlir::TypeRange operands) {
  for (const MathFunction &function : kFunctions) {
    if (function.name != std::string_view(name) || function.arity() != operands.size())
      continue;
    if (llvm::all_of(llvm::seq(function.arity()), [&](unsigned i) {
          return mlir::getElementTypeOrSelf(operands[i]) ==
                 function.operandType(i, operands[i].getContext());
        }))
      return &function;
  }
  return nullptr;
}

const MathFunction *findLibdeviceFunction(llvm::StringRef name, mlir::TypeRange operands) {
  return findMathFunction(fromLibdevice(name), operands);
}

llvm::SmallVector<const MathFunction *, 2> libdeviceOverloads(llvm::StringRef name) {
  std::string_view own = fromLibdevice(name);
  llvm::SmallVector<const MathFunction *, 2> overloads;
  for (const MathFunction &function : kFunctions)
    if (function.name == own)
      overloads.push_back(&function);
  return overloads;
}

} // namespace nereid::tile
