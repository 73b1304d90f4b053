// Inline AMDGCN assembly: vector ALU instructions on the call's own operands, with no modifiers,
// and those that read the time or the compute unit's number.
#include "compiler/simulator/amd/Amd.h"
#include "compiler/simulator/lower/Waves.h"

#include <algorithm>
#include <charconv>

namespace nereid::simulator {
namespace {

constexpr std::pair<std::string_view, Type> kTypes[] = {
    {"f16", kF16}, {"f32", kF32}, {"f64", kF64},  {"i16", {16, Format::Signed}},
    {"u16", {16}}, {"b16", {16}}, {"i32", kI32},  {"u32", kU32},
    {"b32", kU32}, {"b64", {64}}, {"bf16", kBF16}};

constexpr std::pair<std::string_view, IntegerOp> kIntegerOps[] = {
    {"add", IntegerOp::Add},    {"add_nc", IntegerOp::Add}, {"sub", IntegerOp::Sub},
    {"sub_nc", IntegerOp::Sub}, {"mul_lo", IntegerOp::Mul}, {"mul_hi", IntegerOp::MulHigh},
    {"min", IntegerOp::Min},    {"max", IntegerOp::Max},    {"and", IntegerOp::And},
    {"or", IntegerOp::Or},      {"xor", IntegerOp::Xor}};

constexpr std::pair<std::string_view, FloatOp> kFloatOps[] = {
    {"add", FloatOp::Add},    {"sub", FloatOp::Sub}, {"mul", FloatOp::Mul},
    {"min", FloatOp::Min},    {"max", FloatOp::Max}, {"min_num", FloatOp::Min},
    {"max_num", FloatOp::Max}};

struct Intrinsic {
  std::string_view name;
  size_t arity;
};

constexpr std::pair<std::string_view, Intrinsic> kIntrinsics[] = {
    {"exp", {"exp2", 1}},  {"log", {"log", 1}},   {"rcp", {"rcp", 1}}, {"rsq", {"rsq", 1}},
    {"sqrt", {"sqrt", 1}}, {"sin", {"sin", 1}},   {"cos", {"cos", 1}}, {"perm", {"perm", 3}},
    {"bfe", {"ubfe", 3}},  {"med3", {"fmed3", 3}}};

Row computeInteger(Builder &b, std::string_view name, Type type, const Rows &in) {
  if (in.size() == 1 && name == "not")
    return integerOp(b, IntegerOp::Xor, type, in[0], b.poison(type.bits));
  if (in.size() == 3 && name == "and_or")
    return integerOp(b, IntegerOp::Or, type, integerOp(b, IntegerOp::And, type, in[0], in[1]),
                     in[2]);
  if (in.size() != 2)
    return kNoRow;
  if (const IntegerOp *op = lookUp(kIntegerOps, name))
    return integerOp(b, *op, type, in[0], in[1]);
  if (name != "lshlrev" && name != "lshrrev" && name != "ashrrev")
    return kNoRow;
  return integerOp(b, name == "lshlrev" ? IntegerOp::ShiftLeft : IntegerOp::ShiftRight, type, in[1],
                   extractBits(b, in[0], 0, std::countr_zero(type.bits)));
}

/// `old` is the destination's value before the instruction.
Row compute(Builder &b, std::string_view name, Type type, const Rows &in, Row old) {
  if (name == "mov" && in.size() == 1)
    return in[0];
  if (const Intrinsic *it = lookUp(kIntrinsics, name);
      it && it->arity == in.size() && type.isFloat() == (name != "perm" && name != "bfe")) {
    Call call{name == "bfe" && type == kI32 ? "sbfe" : it->name, {}, {{type, {kNoRow}}}};
    for (Row row : in)
      call.arguments.push_back({type, {row}});
    return lowerAmdIntrinsic(b, call).value_or(Rows{kNoRow})[0];
  }
  if (const Type *to = consumePrefix(name, "cvt_") ? lookUp(kTypes, name) : nullptr;
      to && in.size() == 1)
    return convert(b, type, *to, in[0],
                   to->isFloat() ? Rounding::NearestEven : Rounding::TowardZero);
  if (!type.isFloat())
    return computeInteger(b, name, type, in);
  if (const FloatOp *op = lookUp(kFloatOps, name); op && in.size() == 2)
    return floatOp(b, *op, type, in[0], in[1]);
  if ((name == "fma" && in.size() == 3) || (name == "fmac" && in.size() == 2))
    return floatOp(b, FloatOp::Fma, type, in[0], in[1], name == "fma" ? in[2] : old);
  if (in.size() == 1 && (name == "floor" || name == "ceil" || name == "trunc" || name == "rndne"))
    return realOp(b, findRealFunction(name == "rndne" ? "rint" : name), type, in[0]);
  return kNoRow;
}

Register *findRegister(std::string_view text, std::vector<Register> &operands) {
  if (!consumePrefix(text, "$") || text.empty())
    return nullptr;
  unsigned number = consumeNumber(text);
  return text.empty() && number < operands.size() ? &operands[number] : nullptr;
}

Row readSource(Builder &b, std::string_view text, Type type, std::vector<Register> &operands) {
  bool negative = consumePrefix(text, "-");
  if (const Register *source = findRegister(text, operands)) {
    Row row = convert(b, {source->bits}, {type.bits}, source->row);
    return !negative ? row : type.isFloat() ? floatOp(b, FloatOp::Neg, type, row) : kNoRow;
  }
  bool hexadecimal = consumePrefix(text, "0x");
  const char *begin = std::to_address(text.begin()), *end = begin + text.size();
  if (Word bits = 0;
      !text.empty() && std::from_chars(begin, end, bits, hexadecimal ? 16 : 10).ptr == end)
    return b.constant((negative ? -bits : bits) & lowBits(type.bits));
  if (double real = 0; !text.empty() && std::from_chars(begin, end, real).ptr == end)
    return b.constant(encode(type.isFloat() ? type.format : Format::F32, negative ? -real : real) &
                      lowBits(type.bits));
  return kNoRow;
}

bool lowerInstruction(Builder &b, std::span<const std::string_view> words,
                      std::vector<Register> &operands) {
  std::string_view name = words[0];
  if (name.ends_with("_e32") || name.ends_with("_e64"))
    name.remove_suffix(4);
  size_t last = name.rfind('_');
  const Type *type = lookUp(kTypes, name.substr(last + 1));
  name = name.substr(0, last);
  Register *target = words.size() > 2 ? findRegister(words[1], operands) : nullptr;
  if (!type || !target || !consumePrefix(name, "v_"))
    return false;

  unsigned count = consumePrefix(name, "pk_") ? 2 : 1;
  Type whole = count == 1 ? *type : Type{type->bits * count};
  std::vector<Rows> inputs(count);
  for (std::string_view word : words.subspan(2)) {
    Row row = whole.bits <= 64 ? readSource(b, word, whole, operands) : kNoRow;
    if (row == kNoRow || (count != 1 && !word.starts_with('$')))
      return false;
    for (unsigned element = 0; element < count; ++element)
      inputs[element].push_back(extractBits(b, row, element * type->bits, type->bits));
  }
  Rows results;
  for (unsigned element = 0; element < count; ++element) {
    Row old = extractBits(b, target->row, element * type->bits, type->bits);
    results.push_back(compute(b, name, *type, inputs[element], old));
    if (results.back() == kNoRow)
      return false;
  }
  target->row = extractBits(b, regroup(b, results, type->bits, whole.bits)[0], 0, target->bits);
  return true;
}

bool lowerQuery(Builder &b, std::span<const std::string_view> words,
                std::vector<Register> &operands) {
  auto is = [&](std::initializer_list<std::string_view> wanted) {
    return std::ranges::equal(words, wanted);
  };
  if (is({"s_waitcnt", "lgkmcnt(0)"}) || is({"s_wait_kmcnt", "0"}))
    return true;
  if (operands.empty())
    return false;
  bool isRdna = amd::isRdna(b.target());
  if (isRdna ? is({"s_sendmsg_rtn_b64", "$0", "sendmsg(MSG_RTN_GET_REALTIME)"})
             : is({"s_memrealtime", "$0"}))
    operands[0].row = readClock(b);
  else if (isRdna ? is({"s_getreg_b32", "$0", "hwreg(23", "10", "4)"})
                  : is({"s_getreg_b32", "$0", "hwreg(4", "8", "8)"}))
    operands[0].row = integerOp(b, IntegerOp::Rem, kU32, readPosition(b, Position::Block),
                                b.constant(kMultiprocessors));
  else
    return false;
  return true;
}

} // namespace

void lowerAmdAssembly(Builder &b, std::string_view text, std::vector<Register> &operands) {
  for (std::string_view line : split(text, "\n")) {
    line = line.substr(0, std::min(line.find(';'), line.find("//")));
    std::vector<std::string_view> words = split(line, " \t\r,");
    if (words.empty() || words[0] == "s_nop" || lowerInstruction(b, words, operands) ||
        lowerQuery(b, words, operands))
      continue;
    b.unsupported("the AMDGCN instruction '" + std::string(line.substr(line.find(words[0]))) + "'");
  }
}

} // namespace nereid::simulator
