#include "Harness.h"

namespace nereid::frontend {
namespace {

std::string canonical(const std::string &text) {
  Result<Signature> signature = Signature::parse(text);
  return signature ? signature->str() : signature.error().message();
}

std::string loadAndLower(const std::string &bytes) {
  auto module = SourceModule::loadString(bytes, "t.py");
  return module ? lowerModule(**module) : module.error().message();
}

std::string replaceAll(std::string text, const std::string &from, const std::string &to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

TEST(Signature, PrintsWhatItReads) {
  const std::string text =
      "*fp16:16, i32, i64:8, i32:1, u1, fp32, 128, -3, True, None, 'a,\\'b', 1e-06, "
      "2.0, -inf, nan, tl.bfloat16, gelu, (*i8, (4,)), (), tensordesc<bf16[64, 32]>";
  EXPECT_EQ(canonical(text), text);
  EXPECT_EQ(*Signature::parse(text), *Signature::parse(text));
}

TEST(Signature, IgnoresSpacingAndSpelling) {
  EXPECT_EQ(canonical(" * fp16 : 16,i1 ,\t0x10,\n\"x\" , *fp32:1, [1,2], "),
            "*fp16:16, u1, 16, 'x', *fp32, (1, 2)");
  EXPECT_EQ(canonical(""), "");
}

TEST(Signature, TellsConstantsApartByTypeAndSign) {
  for (auto [a, b] : {std::pair{"1", "True"}, {"1", "1.0"}, {"0.0", "-0.0"}, {"i32:1", "1"}})
    EXPECT_FALSE(*Signature::parse(a) == *Signature::parse(b)) << a << " " << b;
}

TEST(Signature, RefusesWhatIsMalformed) {
  EXPECT_TRUE(has(canonical("i32, *fp17"), "after '*' at character 7, near 'fp17'"));
  for (const char *text : {"i32,,i32", "i32:3", "fp32:16", "i32 i32", "'open", "(i32", "1x",
                           "tl.float", "-", "i33:16", "tensordesc<fp16[]>", "i32:", "'\\x4'"})
    EXPECT_TRUE(has(canonical(text), "invalid signature")) << text;
  EXPECT_TRUE(has(canonical(repeat("(", 100000)), "nested too deeply"));
}

TEST(Files, GiveOneCodeHoweverTheyWereSaved) {
  const std::string clean = std::string(kImports) +
                            "@triton.jit\ndef k(p, n):\n    if n > 2:\n"
                            "        size = n + 1\n        tl.store(p, size)\n";
  const std::string expected = loadAndLower(clean);
  ASSERT_TRUE(lowers(expected));
  for (const std::string &saved :
       {replaceAll(clean, "\n", "\r\n"), replaceAll(clean, "\n", "\r"), "\xEF\xBB\xBF" + clean,
        replaceAll(clean, "    ", "\t"), clean.substr(0, clean.size() - 1),
        "#!/bin/python\n# -*- coding: latin-1 -*-\n" + replaceAll(clean, "size",
                                                                  "gr\xF6\xDF"
                                                                  "e"),
        "# coding=cp1252\n# \x80\n" + clean,
        "# \xE5\xA4\xA7\n" + replaceAll(clean, "size", "\xE5\xA4\xA7"),
        replaceAll(clean, "n + 1", "n \\\n + 1"), replaceAll(clean, "@", "\f\n  # note\n@")})
    EXPECT_EQ(loadAndLower(saved), expected) << saved;
}

TEST(Files, AreRefusedAtTheBadByte) {
  EXPECT_TRUE(has(loadAndLower("x = 1\n# \xF6\n"), "t.py:2:3: error: this is not UTF-8"));
  EXPECT_TRUE(
      has(loadAndLower(std::string("x\0", 2)), "t.py:1:2: error: the source contains a NUL"));
  EXPECT_TRUE(has(loadAndLower("# coding: klingon\n"), "t.py:1:1: error: cannot read the file in"));
  EXPECT_TRUE(has(loadAndLower(repeat("#", 9 << 20)), "t.py:1:1: error: the file is larger than"));
  EXPECT_TRUE(has(SourceModule::loadFile("/dev/zero").error().message(), "larger than"));
  EXPECT_TRUE(has(SourceModule::loadFile("/").error().message(), "cannot read the file"));
}

constexpr const char *kHostCode = R"py(
type Pair[T: int, *Ts] = tuple[T, *Ts]
match = case = type = 1
@a.b[0](c)
class A[T](B, metaclass=M):
    x: int = 0; y: "list[int]"
    async def f[U](self, a, /, b=1, *c: *Ts, d, **e) -> None:
        async with x as y, z: await w
        async for i in (j async for j in k if j): yield i
        with (open(a) as f, open(b) as g,): pass
        with (a, b) as c, (d): x = yield from y
        try: pass
        except* (E, F) as e: raise G from e
        else: del a, b[1:2, ::3], c.d
        finally: global q
match (x, *y):
    case [1, *rest] | {"k": Point(x=0) as p, **kw} if (n := len(rest)) > 1: pass
    case -1 | 2j | _: pass
s = f"{a!r:>{w}.{p}} {{}} {b = } {f'{c["k"]:\N{BULLET}}'}" rf'\{x}' '''a'b''' if 1else b"\xff"
t = f"""{
    x  # a comment
}{(lambda: 1)()}{y:=5}{z!=1}"""
print(*a, sep=1_0.e-1, **{**b, 0o7: {*c}}, z=lambda *, k=0xA_B: ~k @ k ** -k)
for x, *y in *a, b: continue
else: v = a if b else c not in d is not e, ...
from . import (a as b, c,)
from ...m.n import *
)py";

TEST(Parser, ReadsPastAllOfPython) {
  EXPECT_TRUE(lowers(lowerSource(std::string(kHostCode) + "@triton.jit\ndef k(p, n): pass")));
}

TEST(Parser, LocatesAnErrorWhereverTheFileIsCut) {
  const std::string whole = kHostCode;
  for (size_t length = 0; length < whole.size(); ++length)
    if (auto module = SourceModule::loadString(whole.substr(0, length), "t.py"); !module)
      EXPECT_TRUE(has(module.error().message(), "^")) << length;
}

TEST(Parser, ShowsTheLineAndACaret) {
  EXPECT_EQ(loadAndLower("\xC3\xA9 = (1 +\t)\n"),
            "t.py:1:10: error: expected an expression, found ')'\n"
            "    1 | \xC3\xA9 = (1 +\t)\n"
            "      |         \t^");
}

TEST(Parser, ExplainsCommonSlips) {
  for (auto [source, message] :
       {std::pair{"f(1,\n2", "1:2: error: this '(' is never closed"},
        {"x = [1)", "1:7: error: this ')' does not match the '['"},
        {"x = 'a", "1:5: error: this string is never closed"},
        {"if x:\npass", "2:1: error: expected an indented block"},
        {"if x:\n    a\n  b", "3:3: error: this line's indentation matches no"},
        {"if x:\n\ta\n        b", "3:9: error: the indentation mixes tabs"},
        {"def f(a, a): pass", "1:10: error: there are two parameters named 'a'"},
        {"f(a=1, 2)", "1:8: error: a positional argument cannot follow"},
        {"f() = 1", "1:1: error: cannot assign"},
        {"x = 012", "1:5: error: this is not a valid number"},
        {"x =\xC2\xA0"
         "1",
         "1:4: error: unexpected character U+00A0"}})
    EXPECT_TRUE(has(loadAndLower(source), message));
}

TEST(Parser, LimitsNestingOfEveryKind) {
  for (const char *opener : {"(", "[", "-", "not ", "lambda:", "2**", "1 if 1 else ", "f'{"})
    EXPECT_TRUE(has(loadAndLower("x = " + repeat(opener, 50000) + "1"), "the limit of 200"))
        << opener;
  std::string blocks;
  for (size_t depth = 0; depth < 300; ++depth)
    blocks += repeat(" ", depth) + "if 1:\n";
  EXPECT_TRUE(has(loadAndLower(blocks), "the limit of 200"));
}

} // namespace
} // namespace nereid::frontend
