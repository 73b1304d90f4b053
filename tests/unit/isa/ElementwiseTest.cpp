// What these ops compute is checked in tests/conformance; here, that every back end takes them.
#include "dialects/tile/MathFunctions.h"
#include "tests/unit/isa/TestKernel.h"

#include <llvm/Support/FormatVariadic.h>

namespace nereid::codegen {
namespace {

/// One chip of each set of instructions.
constexpr std::string_view kFamilies[] = {"sm_80",  "sm_89",  "sm_90a",  "sm_120", "gfx90a",
                                          "gfx942", "gfx950", "gfx1100", "gfx1201"};

std::string spelling(mlir::Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

TEST(Elementwise, EveryMathFunctionCompiles) {
  for (std::string_view name : {"sm_80", "sm_120a", "gfx942", "gfx950", "gfx1201", "gfx1250"}) {
    TestKernel kernel(targetNamed(name));
    for (const tile::MathFunction &function : tile::allMathFunctions()) {
      if (function.name.starts_with("scaled_") && !targetNamed(name).has(Fp4Casts))
        continue;
      std::vector<std::string> values;
      std::vector<std::string> types;
      for (unsigned i = 0; i < function.arity(); ++i) {
        values.push_back({'%', function.operands[i]});
        types.push_back(spelling(function.operandType(i, &kernel.types)));
      }
      std::string op = llvm::formatv("%r = tile.math \"{0}\"({1}) : ({2}) -> {3}", function.name,
                                     llvm::join(values, ","), llvm::join(types, ","),
                                     spelling(function.resultType(&kernel.types)));
      EXPECT_EQ(kernel.emitOps("%f: f32, %d: f64, %c: i8, %i: i32, %l: i64", op, 1), "") << op;
    }
    EXPECT_TRUE(compilesTo(kernel));
  }
}

TEST(Elementwise, EveryFloatCastCompiles) {
  const char *types[] = {"f16",      "bf16",   "f32",        "f64",
                         "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"};
  for (std::string_view name : kFamilies) {
    TestKernel kernel(targetNamed(name));
    for (const char *from : types)
      for (const char *to : types)
        EXPECT_EQ(kernel.emitOps(std::string("%x: ") + from,
                                 llvm::formatv("%r = tile.fp_cast %x : {0} -> {1}", from, to).str(),
                                 1),
                  "");
    EXPECT_TRUE(compilesTo(kernel));
  }
}

TEST(Elementwise, NarrowArithmeticCompiles) {
  for (std::string_view name : kFamilies) {
    TestKernel kernel(targetNamed(name));
    for (const char *type : {"f16", "bf16", "f32", "f64"})
      for (const char *op : {"addf", "subf", "mulf", "divf", "maxnumf", "minimumf", "cmpf olt,"})
        EXPECT_EQ(kernel.emitOps(std::string("%x: ") + type,
                                 llvm::formatv("%r = arith.{0} %x, %x : {1}", op, type).str(), 2),
                  "");
    EXPECT_TRUE(compilesTo(kernel));
  }
}

TEST(Elementwise, NeighboursShareAnInstruction) {
  TestKernel kernel(targetNamed("sm_90a"));
  EXPECT_EQ(kernel.emitOps("%x: f32, %h: f16", R"(
    %0 = tile.fp_cast %x : f32 -> bf16
    %1 = tile.fp_cast %x : f32 -> f8E4M3FN
    %2 = arith.mulf %h, %h : f16
    %3 = arith.divf %x, %x : f32
    %4 = tile.math "exp2"(%x) : (f32) -> f32)"),
            "");
  EXPECT_TRUE(compilesTo(kernel, {"cvt.rn.bf16x2.f32", "cvt.rn.satfinite.e4m3x2.f32", "f16x2 ",
                                  "div.full.f32", "ex2.approx.ftz.f32"}));
}

std::string assemblyOp(llvm::StringRef text, llvm::StringRef constraints, unsigned pack = 1) {
  return llvm::formatv("%r = tile.inline_asm(%x) {{assembly = \"{0}\", constraints = \"{1}\", pack "
                       "= {2} : i32} : (f16) -> f32",
                       text, constraints, pack);
}

TEST(UserAssembly, PacksNarrowElementsIntoWords) {
  TestKernel kernel(targetNamed("sm_80"));
  EXPECT_EQ(
      kernel.emitOps("%x: f16", assemblyOp("shl.b32 $0, $2, 13; shr.b32 $1, $2, 3;", "=r,=r,r", 2)),
      "");
  EXPECT_TRUE(compilesTo(kernel, {", 13; shr.b32 %r"}));
}

TEST(UserAssembly, BadConstraintsAndReferencesAreErrors) {
  struct Case {
    const char *target, *text, *constraints, *error;
  };
  for (Case c : std::initializer_list<Case>{
           {"sm_80", "", "=r", "expected 2 constraints"},
           {"sm_80", "", "r,=r", "output constraints"},
           {"sm_80", "", "=v,v", "'=v' is not a constraint for $0 on sm_80"},
           {"sm_80", "", "=h,h", "$0 has 32 bits"},
           {"sm_80", "", "=r,n", "must be a constant"},
           {"sm_80", "", "=r,7", "not a constraint"},
           {"sm_80", "", "=r,r,~{", "inline assembly"},
           {"sm_80", "mov $2", "=r,r", "there is no $2"},
           {"sm_80", "mov ${0", "=r,r", "must be followed"},
           {"gfx1100", "", "=f,h", "not a constraint"},
           {"gfx1100", "", "=a,v", "not a constraint"}}) {
    std::string error =
        TestKernel(targetNamed(c.target)).emitOps("%x: f16", assemblyOp(c.text, c.constraints));
    EXPECT_NE(error.find(c.error), std::string::npos) << c.constraints << ": " << error;
  }
}

TEST(UserAssembly, TextThatDoesNotAssembleIsTheUsersError) {
  TestKernel kernel(targetNamed("gfx942"));
  EXPECT_EQ(kernel.emitOps("%x: f16", assemblyOp("cvt.f32.f16 $0, $1;", "=v,v")), "");
  Result<std::string> result = kernel.compile();
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().kind(), Error::Kind::Input);
  EXPECT_NE(result.error().message().find("invalid instruction"), std::string::npos);
}

} // namespace
} // namespace nereid::codegen
