// Turns a template of inline PTX into straight-line operations. A forward branch becomes a
// predicate, and a register becomes whichever row holds its latest value.
#include "compiler/simulator/nvidia/Ptx.h"

#include "compiler/simulator/lower/Waves.h"

#include <algorithm>
#include <map>

namespace nereid::simulator {
namespace ptx {
namespace {

constexpr Type kPredicate{1};

constexpr std::pair<std::string_view, PackedType> kNamedTypes[] = {
    {"f32", {kF32}},        {"f16", {kF16}},        {"bf16", {kBF16}},      {"f64", {kF64}},
    {"tf32", {kTF32}},      {"e4m3", {kE4M3}},      {"e5m2", {kE5M2}},      {"f16x2", {kF16, 2}},
    {"bf16x2", {kBF16, 2}}, {"f32x2", {kF32, 2}},   {"e4m3x2", {kE4M3, 2}}, {"e5m2x2", {kE5M2, 2}},
    {"e2m1", {kE2M1}},      {"e2m1x2", {kE2M1, 2}}, {"pred", {kPredicate}},
};

constexpr std::pair<std::string_view, Rounding> kRoundings[] = {
    {"rn", Rounding::NearestEven}, {"rna", Rounding::NearestAway}, {"rz", Rounding::TowardZero},
    {"rm", Rounding::Down},        {"rp", Rounding::Up},
};

constexpr std::pair<std::string_view, Position> kPositions[] = {
    {"%tid", Position::Thread},  {"%laneid", Position::Lane},    {"%warpid", Position::Wave},
    {"%ctaid", Position::Block}, {"%ntid", Position::BlockSize}, {"%nctaid", Position::GridSize},
};

Row both(Builder &b, Row x, Row y) {
  return b.constantOf(x) ? b.select(x, y, Builder::kZero) : b.select(y, x, Builder::kZero);
}

Row either(Builder &b, Row x, Row y) { return integerOp(b, IntegerOp::Or, kPredicate, x, y); }
Row negate(Builder &b, Row x) { return integerOp(b, IntegerOp::Xor, kPredicate, x, b.constant(1)); }

} // namespace

std::optional<PackedType> findType(std::string_view name) {
  if (const PackedType *type = lookUp(kNamedTypes, name))
    return *type;
  bool isSigned = consumePrefix(name, "s");
  if (!isSigned && !consumePrefix(name, "u") && !consumePrefix(name, "b"))
    return std::nullopt;
  unsigned bits = consumeNumber(name);
  if (bits < 8 || bits > 64 || !std::has_single_bit(bits) ||
      !(name.empty() || (name == "x2" && bits == 16)))
    return std::nullopt;
  return PackedType{{bits, isSigned ? Format::Signed : Format::Unsigned}, name.empty() ? 1U : 2U};
}

Instruction::Instruction(Builder &b, const Statement &statement, std::vector<Register> &registers,
                         unsigned outputs)
    : b(b), statement(statement), name(statement.opcode.substr(0, statement.opcode.find('.'))),
      qualifiers(split(statement.opcode.substr(name.size()), ".")), registers(registers),
      outputCount(outputs) {}

bool Instruction::take(std::string_view qualifier) {
  auto found = std::ranges::find(qualifiers, qualifier);
  if (found == qualifiers.end())
    return false;
  qualifiers.erase(found);
  return true;
}

void Instruction::ignore(std::initializer_list<std::string_view> ignored) {
  for (std::string_view qualifier : ignored)
    take(qualifier);
}

std::optional<std::string_view> Instruction::takePrefixed(std::string_view prefix) {
  for (std::string_view qualifier : qualifiers)
    if (qualifier.starts_with(prefix) && take(qualifier))
      return qualifier.substr(prefix.size());
  return std::nullopt;
}

bool Instruction::hasType() const {
  return std::ranges::any_of(qualifiers, [](auto it) { return findType(it).has_value(); });
}

PackedType Instruction::takeType() {
  for (std::string_view qualifier : qualifiers)
    if (std::optional<PackedType> type = findType(qualifier); type && take(qualifier))
      return *type;
  reject();
  return {kU32};
}

std::optional<Rounding> Instruction::takeRounding(std::string_view suffix) {
  for (auto [prefix, rounding] : kRoundings)
    if (take(std::string(prefix).append(suffix)))
      return rounding;
  return std::nullopt;
}

Space Instruction::takeSpace() {
  if (take("global"))
    return Space::Global;
  return takePrefixed("shared") ? Space::Shared : Space::Generic;
}

void Instruction::reject() {
  b.unsupported("the PTX instruction '" + std::string(statement.opcode) + "' in this form");
}

void Instruction::finish() {
  if (!qualifiers.empty())
    reject();
}

const Operand &Instruction::operand(size_t index) {
  static const Operand kMissing;
  if (index < operandCount())
    return statement.operands[index];
  reject();
  return kMissing;
}

Row Instruction::readSpecial(std::string_view special) {
  size_t dot = std::min(special.find('.'), special.size());
  std::string_view axis = special.substr(dot);
  const Position *position = lookUp(kPositions, special.substr(0, dot));
  if (position && (axis.empty() || axis == ".x" || axis == ".y" || axis == ".z"))
    return readPosition(b, *position, axis.empty() ? 0 : axis[1] - 'x');
  if (special == "WARP_SZ" || special == "%warpsize")
    return b.constant(b.target().waveSize);
  if (special == "%globaltimer")
    return readClock(b);
  if (special == "%nsmid")
    return b.constant(kMultiprocessors);
  if (special == "%smid")
    return integerOp(b, IntegerOp::Rem, kU32, readPosition(b, Position::Block),
                     b.constant(kMultiprocessors));
  b.unsupported("the PTX name '" + std::string(special) + "'");
  return Builder::kZero;
}

Row Instruction::read(const Operand &operand, Type type) {
  switch (operand.kind) {
  case Operand::Kind::Register: {
    const Register &source = registers[operand.value];
    Row row = convert(b, {source.bits}, {type.bits}, source.row);
    return operand.negated ? negate(b, row) : row;
  }
  case Operand::Kind::Integer:
    if (type.isFloat())
      return convert(b, {64, Format::Signed}, type, b.constant(operand.value));
    return b.constant(operand.value & lowBits(type.bits));
  case Operand::Kind::Single:
  case Operand::Kind::Real: {
    Type written = operand.kind == Operand::Kind::Single ? kF32 : kF64;
    Type wanted = type.isFloat() ? type : type.bits == 64 ? kF64 : type.bits == 32 ? kF32 : kF16;
    return convert(b, written, wanted, b.constant(operand.value));
  }
  case Operand::Kind::Name:
    return convert(b, kU32, {type.bits}, readSpecial(operand.name));
  default:
    reject();
    return Builder::kZero;
  }
}

Rows Instruction::readList(const Operand &operand, Type type) {
  if (operand.kind != Operand::Kind::List)
    return {read(operand, type)};
  Rows rows;
  for (const Operand &item : operand.items)
    rows.push_back(read(item, type));
  return rows;
}

Address Instruction::address(size_t index, Space space) {
  const Operand &whole = operand(index);
  if (whole.kind != Operand::Kind::Address) {
    reject();
    return {};
  }
  const Operand &base = whole.items[0];
  Row exact = base.kind == Operand::Kind::Register ? registers[base.value].exact : kNoRow;
  return offsetBy(b, {read(base, {space == Space::Shared ? 32U : 64U}), space, exact}, whole.value);
}

void Instruction::write(Type type, const Rows &values) {
  const Operand &first = operand(0);
  std::span<const Operand> targets =
      first.kind == Operand::Kind::List ? std::span(first.items) : std::span(&first, 1);
  if (targets.size() != values.size())
    return reject();
  for (size_t index = 0; index < values.size(); ++index) {
    if (targets[index].name == "_")
      continue;
    if (targets[index].kind != Operand::Kind::Register)
      return reject();
    Register &target = registers[targets[index].value];
    Row row = convert(b, type.isFloat() ? Type{type.bits} : type, {target.bits}, values[index]);
    target = {b.predicate == kNoRow ? row : b.select(b.predicate, row, target.row), target.bits};
  }
}

} // namespace ptx

void lowerPtx(Builder &b, std::string_view text, std::vector<Register> &operands,
              unsigned outputs) {
  using namespace ptx;
  Result<Template> parsed = parse(text, operands.size());
  if (!parsed)
    return b.unsupported(parsed.error().message());
  for (std::string_view name : parsed->declaredTypes) {
    std::optional<PackedType> type = findType(name);
    if (!type)
      return b.unsupported("PTX registers of type '" + std::string(name) + "'");
    operands.push_back({b.poison(type->whole().bits), type->whole().bits});
  }

  const Row always = b.constant(1);
  Row running = always;
  std::map<std::string_view, Row> jumps;
  for (const Statement &statement : parsed->statements) {
    if (statement.opcode.empty()) {
      if (auto waiting = jumps.extract(statement.label))
        running = either(b, running, waiting.mapped());
      continue;
    }
    Instruction it(b, statement, operands, outputs);
    Row guard = statement.guard ? it.read(*statement.guard, kPredicate) : always;
    Row predicate = both(b, running, guard);
    b.predicate = predicate == always ? kNoRow : predicate;
    if (it.name == "bra") {
      it.ignore({"uni"});
      if (predicate != Builder::kZero) {
        Row &waiting = jumps[it.operand(0).name];
        waiting = either(b, waiting, predicate);
        running = both(b, running, negate(b, guard));
      }
    } else if (!lowerMemory(it) && !lowerMatrix(it) && !lowerSynchronization(it) &&
               !lowerArithmetic(it)) {
      b.unsupported("the PTX instruction '" + std::string(statement.opcode) + "'");
    }
    it.finish();
    b.predicate = kNoRow;
  }
  // A wait on an mbarrier blocks until it succeeds, so its retry is never taken.
  if (!jumps.empty())
    b.unsupported("a loop in inline PTX");
}

} // namespace nereid::simulator
