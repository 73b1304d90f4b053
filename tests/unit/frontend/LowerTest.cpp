#include "Harness.h"

#include <pthread.h>

namespace nereid::frontend {
namespace {

TEST(Types, ArePromotedAsInTriton) {
  const std::string values =
      "h, b, i8, u8, i, u, l, t = [tl.zeros((4,), d) for d in (tl.float16, tl.bfloat16, "
      "tl.int8, tl.uint8, tl.int32, tl.uint32, tl.int64, tl.int1)]\n";
  for (auto [expression, type] : {std::pair{"h + b", "float16"},
                                  {"i + b", "float32"},
                                  {"l + h", "float16"},
                                  {"i + u", "uint32"},
                                  {"i8 + u8", "uint8"},
                                  {"u + l", "int64"},
                                  {"t + t", "int1"},
                                  {"t + 1", "int32"},
                                  {"h * 2.0", "float16"},
                                  {"i8 * 2.0", "float32"},
                                  {"i * 1e-50", "float64"},
                                  {"l / l", "float32"},
                                  {"h % 2", "float32"},
                                  {"u8 << i", "int32"},
                                  {"u8 < 300", "int1"},
                                  {"tl.maximum(h, 0)", "float16"},
                                  {"tl.maximum(b, b)", "float32"},
                                  {"tl.where(t, h, 0.0)", "float16"},
                                  {"tl.sum(b)", "bfloat16"},
                                  {"tl.sum(t)", "uint32"},
                                  {"tl.cumsum(b)", "float32"},
                                  {"tl.max(u8)", "int32"},
                                  {"tl.max(h, 0, True)[0]", "float16"}})
    EXPECT_TRUE(has(lowerBody(values + "tl.static_print((" + expression + ").dtype, '.')"),
                    std::string("remark ") + type + " ."))
        << expression;
}

TEST(Types, OfTheLeftOperandChooseTheShift) {
  EXPECT_TRUE(has(lowerBody("tl.store(p, n >> n.to(tl.uint32))"), "arith.shrsi"));
  EXPECT_TRUE(has(lowerBody("tl.store(p, n.to(tl.uint8) >> n)"), "arith.shrui"));
}

TEST(Errors, SpeakOfTheSource) {
  for (auto [body, message] :
       {std::pair{"tl.arange(0, 4) + tl.arange(0, 8)",
                  "5:21: error: the shapes [4] and [8] do not broadcast"},
        {"tl.dot(tl.zeros((16, 32), tl.float16), tl.zeros((16, 16), tl.float16))",
         "5:5: error: cannot multiply float16[16, 32] by float16[16, 16]"},
        {"tl.laod(p)", "has no attribute 'laod'; did you mean 'load'?"},
        {"tl.load(p, msk=True)", "'load' has no parameter 'msk'; did you mean 'mask'?"},
        {"total = 0\ntl.store(p, totl)",
         "6:17: error: 'totl' is not defined; did you mean 'total'?"},
        {"x = 32\ntl.arange(0, x)",
         "expects a compile-time integer for 'end', but got a run-time int32"},
        {"tl.zeros((3, 4), tl.int32)", "must be a power of two, but the shape is [3, 4]"},
        {"n.to(tl.uint8) + 300", "300 does not fit in uint8"},
        {"n // n.to(tl.uint32)", "only one is signed"},
        {"tl.exp(n.to(tl.float16))", "'exp' takes (float32) or (float64), not (float16)"},
        {"x: tl.constexpr = 1 // 0", "5:25: error: division by zero"},
        {"n % 0", "5:7: error: division by zero"},
        {"if tl.arange(0, 4) > 0: pass", "a condition must be a scalar"},
        {"if n > 0: x = 1\ntl.store(p, x)", "only one side of this run-time 'if' assigns it"},
        {"if n > 0: x = 1\nelse: x = 1.0",
         "'x' is int32 on one side of this 'if', and float32 on the other"},
        {"for i in range(n): x = i\ntl.store(p, x)", "it lives only inside this run-time loop"},
        {"for i in range(n): break", "'break' needs an unrolled loop"},
        {"for i in range(n):\n  if i > 2: return", "cannot return from inside a run-time loop"},
        {"while True: pass", "this loop never ends"},
        {"n and n", "'and' needs bools"},
        {"tl.static_assert(1 > 2, 'why')", "5:5: error: static assertion failed: why"},
        {"tl.sum(tl.arange(0, 4), 1)", "there is no axis 1 in a value with 1 dimension"},
        {"tl.reduce(tl.arange(0, 4), 0, lambda a, b: tl.load(p + a).to(tl.int32))",
         "cannot access memory"}})
    EXPECT_TRUE(has(lowerBody(body), message));
}

TEST(Errors, ShowTheCallsAndConstantsThatLedThere) {
  EXPECT_EQ(
      lowerSource(
          "@triton.jit\ndef f(x, W: tl.constexpr):\n  for i in range(2): x += tl.arange(0, W)\n"
          "@triton.jit\ndef k(n, B: tl.constexpr):\n  f(n, B * 2)",
          {.signature = "i32, 4"}),
      "t.py:5:3: error: 'x' changes type in this loop, from int32 to int32[8]\n"
      "    5 |   for i in range(2): x += tl.arange(0, W)\n      |   ^\n"
      "t.py:8:3: note: in 'f', called here with W = 8\n    8 |   f(n, B * 2)\n      |   ^\n"
      "t.py:7:5: note: in 'k' with B = 4\n    7 | def k(n, B: tl.constexpr):\n      |     ^");
}

TEST(Errors, CoverTheSignature) {
  const char *kernel = "@triton.jit\ndef k(p, B: tl.constexpr, C: tl.constexpr = 1): pass";
  EXPECT_TRUE(lowers(lowerSource(kernel, {.signature = "None, 1"})));
  EXPECT_TRUE(has(lowerSource(kernel, {.signature = "*i8"}), "4:10: error: 'k' has 3 parameters"));
  EXPECT_TRUE(
      has(lowerSource(kernel, {.signature = "*i8, 1, 2, 3"}), "the signature has 4 entries"));
  EXPECT_TRUE(has(lowerSource(kernel, {.signature = "*i8, i32"}), "'B' is a constexpr"));
  EXPECT_TRUE(has(lowerSource(kernel, {.signature = "f32, 1"}), "4:7: error:"));
}

TEST(Errors, KeepHostValuesOutOfKernels) {
  EXPECT_TRUE(
      has(lowerSource("N = 3\n@triton.jit\ndef k(p, n): tl.store(p, N)"), "'N = tl.constexpr(3)'"));
  EXPECT_TRUE(has(lowerSource("def f(x): return x\n@triton.jit\ndef k(p, n): f(n)"),
                  "needs '@triton.jit'"));
  EXPECT_TRUE(
      lowers(lowerSource("def f(x): return 2 * x\n@triton.jit\ndef k(p, n): tl.arange(0, f(4))")));
}

TEST(ControlFlow, SkipsTheSideThatIsNotTaken) {
  EXPECT_TRUE(
      lowers(lowerBody("if 1 > 2: nonsense()\nx = 1 if True else nonsense\nFalse and nonsense")));
}

TEST(ControlFlow, CarriesOnlyWhatChanges) {
  std::string text =
      lowerBody("a, b = 0.0, n\nfor i in tl.range(n, num_stages=3):\n  a += 1\n  if False: b += 1");
  EXPECT_TRUE(has(text, "-> (f32)"));
  EXPECT_TRUE(has(text, "tile.stages = 3"));
}

TEST(ControlFlow, EvaluatesNestedLoopsOnce) {
  std::string body = "x = 0\n";
  for (size_t depth = 0; depth < 40; ++depth)
    body += repeat(" ", depth) + "for i in range(n):\n";
  EXPECT_EQ(countOf(lowerBody(body + repeat(" ", 40) + "x += 1"), "arith.addi"), 1U);
}

TEST(ControlFlow, CopiesNoCodeForEarlyReturns) {
  std::string text = lowerBody(repeat("if n > 1:\n  if n > 2: return\n", 30) + "tl.store(p, 1)");
  EXPECT_EQ(countOf(text, "tile.store"), 1U);
}

TEST(ControlFlow, CountsTripsOnlyForAStepOfUnknownSign) {
  EXPECT_FALSE(has(lowerBody("for i in range(0, n, tl.num_programs(0) * 4): pass"), "divui"));
  EXPECT_TRUE(has(lowerBody("for i in range(0, 9, n): pass"), "divui"));
}

TEST(Conventions, GiveASumOneOpAndADescriptorItsAlignment) {
  std::string sum = lowerBody("tl.sum(tl.load(p + tl.arange(0, 4)))");
  EXPECT_EQ(countOf(sum, "arith."), 1U);
  std::string load = lowerBody("tl.make_tensor_descriptor(p, (n, n), (n, 1), (8, 8)).load((0, n))");
  EXPECT_TRUE(has(load, "multipleof %arg0 [16]"));
  EXPECT_TRUE(has(load, "multipleof %arg1 [4]"));
}

TEST(Conventions, PassAHostDescriptorAsScalars) {
  EXPECT_TRUE(
      has(lowerBody("p.load((n, 0))", {.signature = "tensordesc<fp16[8, 8]>, i32"}),
          "argument p\nargument p.shape.0\nargument p.shape.1\nargument p.strides.0\nargument n"));
}

TEST(Conventions, UseTf32OnlyWhereTheTargetDoes) {
  const std::string square = "x = tl.zeros((16, 16), tl.float32)\n";
  EXPECT_TRUE(has(lowerBody(square + "tl.dot(x, x)", {.target = "gfx942"}), "tile.dot tf32"));
  EXPECT_TRUE(has(lowerBody(square + "tl.dot(x, x)", {.target = "gfx90a"}), "tile.dot ieee"));
  EXPECT_TRUE(has(lowerBody(square + "tl.dot(x, x, allow_tf32=False)"), "tile.dot ieee"));
}

TEST(Locations, NameTheUsersCallsAndNoBuiltin) {
  auto module = SourceModule::loadString(
      std::string(kImports) + "@triton.jit\ndef f(x):\n  return tl.sigmoid(x)\n@triton.jit\ndef "
                              "k(p, n):\n  f(tl.load(p))",
      "t.py");
  std::string text = lowerModule(**module, {}, /*withLocations=*/true);
  EXPECT_TRUE(has(text, R"(-> f32 loc(callsite("t.py":5:10 at "t.py":8:3)))"));
  EXPECT_FALSE(has(text, "<_tl"));
}

TEST(Portability, IsRemarkedOn) {
  const char *assembly =
      "tl.inline_asm_elementwise('mov.b32 $0, $1;', '=r,r', [n], tl.int32, True, 1)";
  EXPECT_TRUE(has(lowerBody(assembly), "remark inline assembly ties the kernel to one vendor"));
  EXPECT_TRUE(has(lowerBody(assembly, {.target = "gfx942"}), "is PTX, which gfx942 cannot run"));
  EXPECT_TRUE(has(lowerBody("n.to(tl.float8e4nv)", {.target = "gfx942"}),
                  "no instructions for float8e4nv"));
  EXPECT_FALSE(has(lowerBody("n.to(tl.float8e4nv)", {.target = "gfx950"}), "remark"));
}

TEST(Limits, AreLocatedErrors) {
  for (auto [body, message] :
       {std::pair{"k(p, n)", "calls are nested more deeply than the limit of 128"},
        {"for i in tl.static_range(100000): pass", "more than the limit of 16384"},
        {"for i in tl.static_range(1 << 60): pass", "longer than the limit"},
        {"x: tl.constexpr = 10**10**10", "the limit of 128 bits"},
        {"x: tl.constexpr = 1 << 1000", "the limit of 128 bits"},
        {"x: tl.constexpr = 'ab' * 10**12", "longer than the limit"},
        {"tl.zeros((2048, 1024), tl.int8)", "exceeds the limit of 1048576 elements"},
        {"tl.arange(0, 2048)[:, None] + tl.arange(0, 2048)",
         "exceeds the limit of 1048576 elements"},
        {"for i in tl.static_range(99): x: tl.constexpr = 'a' * 1000000",
         "the limit of 10000000 steps"}}) {
    std::string error = lowerBody(body);
    EXPECT_TRUE(has(error, message));
    EXPECT_TRUE(error.starts_with("t.py:5:")) << error;
  }
}

TEST(Limits, AllowLongFlatCode) {
  EXPECT_TRUE(lowers(lowerBody("x: tl.constexpr = 1" + repeat(" + 1", 50000))));
  EXPECT_EQ(valueOf("len(x)", "x = ()\nfor i in range(50000): x = (x,)"), "1");
}

TEST(Limits, HoldOnASmallStack) {
  auto run = [](void *result) -> void * {
    *static_cast<std::string *>(result) = lowerBody("n" + repeat(".to(tl.int32)", 900));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10);
  pthread_t thread;
  std::string error;
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &error), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  EXPECT_TRUE(has(error, "too deeply for this thread's stack"));
}

} // namespace
} // namespace nereid::frontend
