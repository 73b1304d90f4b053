// `tcgen05.mma`, dense and of one block (PTX ISA, "Instruction descriptor", "Packing formats of
// elements in Tensor and Shared memory", "Data Path Layout Organization" and "Block Scaling").
#include "compiler/simulator/lower/Matrix.h"
#include "compiler/simulator/nvidia/MatrixDescriptor.h"
#include "compiler/simulator/nvidia/Ptx.h"
#include "compiler/simulator/nvidia/TensorAccess.h"

namespace nereid::simulator::ptx {
namespace {

constexpr unsigned kLanes = TensorMemory::kLanes, kQuarterLanes = TensorMemory::kQuarterLanes;
/// A row of A or a column of B is always so many words.
constexpr unsigned kDepthWords = 8;

/// The types are by their number in the instruction descriptor. One of no bits does not exist, or
/// has six bits and is not modelled.
struct Kind {
  unsigned depth;
  std::array<Type, 8> operands;
  std::array<Type, 4> sums; ///< None if the kind is scaled.

  bool isScaled() const { return sums == std::array<Type, 4>{}; }
};

constexpr std::array<Type, 8> kNarrowFloats{kE4M3, kE5M2, {}, {}, {}, kE2M1};
constexpr std::pair<std::string_view, Kind> kKinds[] = {
    {"tf32", {8, {Type{}, {}, kTF32}, {Type{}, kF32}}},
    {"f16", {16, {kF16, kBF16}, {kF16, kF32}}},
    {"f8f6f4", {32, kNarrowFloats, {kF16, kF32}}},
    {"i8", {32, {kU8, kI8}, {Type{}, {}, kI32}}},
    {"mxf8f6f4", {32, kNarrowFloats, {}}},
    {"mxf4", {64, {Type{}, kE2M1}, {}}},
    {"mxf4nvf4", {64, {Type{}, kE2M1}, {}}},
};

enum Input : uint8_t { D, A, B, Description, AddsD, ScalesOfA, ScalesOfB };

/// What the instruction's text says.
struct TensorProduct {
  const Kind *kind;
  bool hasTensorA;
  unsigned scales; ///< Along K.

  Step operator()(Instance &x) const;
};

/// One thread's product, with what its instruction descriptor says.
class Execution {
public:
  Execution(Instance &x, unsigned issuer, const TensorProduct &text);

  const char *findBrokenRule() const;
  bool run();

private:
  Word input(Input index) const { return x.in(index)[issuer]; }
  unsigned field(unsigned first, unsigned bits) const {
    return input(Description) >> first & lowBits(bits);
  }
  /// With 64 rows, each quarter of the lanes holds 16.
  unsigned laneOf(unsigned row) const {
    unsigned rows = shape.m * kQuarterLanes / kLanes;
    return TensorAddress(input(D)).lane + row / rows * kQuarterLanes + row % rows;
  }
  bool claimRows(TensorAccess &access, Input matrix, unsigned columns) const;
  bool readOperand(TensorAccess &access, const SharedOperand &operand,
                   std::span<double> matrix) const;
  bool applyScales(TensorAccess &access, const SharedOperand &operand,
                   std::span<double> matrix) const;

  Instance &x;
  unsigned issuer;
  const TensorProduct &text;
  Shape shape;
  Type sum;
  SharedOperand a, b;
};

Execution::Execution(Instance &x, unsigned issuer, const TensorProduct &text)
    : x(x), issuer(issuer), text(text),
      shape{text.scales != 0 ? field(27, 2) * 128 : field(24, 5) * 16, field(17, 6) * 8,
            text.kind->depth},
      sum(text.scales != 0 ? kF32 : text.kind->sums[field(4, 2)]),
      a{text.kind->operands[field(7, 3)],
        shape.k / 2,
        field(15, 1) != 0,
        true,
        0,
        shape.m,
        shape.k},
      b{text.kind->operands[field(10, 3)],
        shape.k / 2,
        field(16, 1) != 0,
        false,
        0,
        shape.n,
        shape.k} {}

const char *Execution::findBrokenRule() const {
  constexpr Word kUnusedBits = 0xE0800047, kUnusedScaledBits = 0x8700004F;
  if ((input(Description) & (text.scales != 0 ? kUnusedScaledBits : kUnusedBits)) != 0)
    return "a dense product, with its reserved bits clear";
  if (a.type.bits == 0 || b.type.bits == 0 || sum.bits == 0 ||
      (a.type.bits == 16 && (a.type != b.type || (a.type == kBF16 && sum != kF32))))
    return "types that belong to its kind";
  if (sum == kI32 ? field(13, 2) != 0 : field(3, 1) != 0)
    return "floats to negate, and integers to saturate";
  if (shape.m != kLanes && shape.m != kLanes / 2)
    return "an M of 128, or without scales 64";
  // The manual allows more of these than CuTe does.
  bool isCoarse = (b.transposed && b.type.bits <= 8) || (sum == kI32 && shape.n > 8) ||
                  (text.hasTensorA && shape.m == kLanes);
  if (shape.n == 0 || shape.n > 256 || (isCoarse && shape.n % 16 != 0))
    return "an N of at most 256, in steps of 8; or of 16 for integers, for transposed bytes, and "
           "with 128 rows of A in tensor memory";
  if ((a.transposed && (text.hasTensorA || a.type == kE2M1)) || (b.transposed && b.type == kE2M1))
    return "K-major operands in tensor memory and of four bits";
  unsigned lane = TensorAddress(input(D)).lane;
  if ((lane != 0 && (lane != TensorMemory::kRunLanes || shape.m == kLanes)) ||
      (text.hasTensorA && TensorAddress(input(A)).lane != lane))
    return "A and D at lane 0, or with an M of 64 both at lane 16";
  if (text.scales == 0)
    return nullptr;
  if (field(4, 2) % text.scales != 0 || field(29, 2) % text.scales != 0)
    return "a first scale byte that is a multiple of the number of scales";
  if (field(23, 1) == 0 && text.scales != 4)
    return "ue8m0 scales, unless there is one for each 16";
  if (TensorAddress(input(ScalesOfA)).lane != 0 || TensorAddress(input(ScalesOfB)).lane != 0)
    return "scales at lane 0";
  return nullptr;
}

bool Execution::claimRows(TensorAccess &access, Input matrix, unsigned columns) const {
  unsigned column = TensorAddress(input(matrix)).column, rows = shape.m * kQuarterLanes / kLanes;
  for (unsigned row = 0; row < shape.m; row += rows)
    if (!(matrix == D ? access.write(laneOf(row), rows, column, columns)
                      : access.read(laneOf(row), rows, column, columns)))
      return false;
  return true;
}

bool Execution::readOperand(TensorAccess &access, const SharedOperand &operand,
                            std::span<double> matrix) const {
  if (!operand.isA || !text.hasTensorA) {
    std::optional<MatrixDescriptor> descriptor =
        MatrixDescriptor::ofTensorUnit(x, input(operand.isA ? A : B));
    if (descriptor && descriptor->hasWideAtoms != (operand.transposed && operand.type == kTF32))
      x.fail(Fault::Kind::Illegal,
             "transposed tf32 needs the swizzle of 32-byte atoms, which no other operand may have");
    return descriptor && !x.block.grid.fault && operand.read(x, access.unit(), *descriptor, matrix);
  }
  if (!claimRows(access, A, kDepthWords))
    return false;
  unsigned run = shape.k / kDepthWords, column = TensorAddress(input(A)).column;
  Type stored{32 / run, operand.type.format};
  for (unsigned row = 0; row < shape.m; ++row)
    for (unsigned step = 0; step < shape.k; ++step)
      matrix[row * shape.k + step] = decode(
          stored, x.block.tensors.at(laneOf(row), column + step / run) >> step % run * stored.bits);
  return true;
}

/// The scales of row or column `r` are bytes of lane `r % 32` and column `r / 32`, in each quarter.
bool Execution::applyScales(TensorAccess &access, const SharedOperand &operand,
                            std::span<double> matrix) const {
  unsigned column = TensorAddress(input(operand.isA ? ScalesOfA : ScalesOfB)).column;
  if (!access.read(0, kLanes, column, (operand.size + kQuarterLanes - 1) / kQuarterLanes))
    return false;
  Type type = field(23, 1) != 0 ? kE8M0 : kUE4M3;
  unsigned firstByte = field(operand.isA ? 29 : 4, 2);
  auto bytesOf = [&](unsigned outer, unsigned quarter) {
    return x.block.tensors.at(quarter + outer % kQuarterLanes, column + outer / kQuarterLanes) >>
               firstByte * 8 &
           lowBits(text.scales * 8);
  };
  for (unsigned outer = 0; outer < operand.size; ++outer) {
    for (unsigned quarter = kQuarterLanes; quarter < kLanes; quarter += kQuarterLanes) {
      if (bytesOf(outer, quarter) == bytesOf(outer, 0))
        continue;
      x.fail(Fault::Kind::Illegal,
             "all four quarters of tensor memory must hold the same scales, but they differ");
      return false;
    }
  }
  scaleBlocks(shape, operand.isA, text.scales, matrix, [&](unsigned outer, unsigned block) {
    return decode(type, bytesOf(outer, 0) >> block * 8);
  });
  return true;
}

bool Execution::run() {
  auto [m, n, k] = shape;
  TensorAccess access(x, TensorMemory::Operation::Product, issuer,
                      input(D) << 32 | m << 20 | n << 8 | k);
  std::vector<double> lhs(size_t{m} * k), rhs(size_t{k} * n), sums(n);
  if (!readOperand(access, a, lhs) || !readOperand(access, b, rhs) ||
      (text.scales != 0 && !(applyScales(access, a, lhs) && applyScales(access, b, rhs))) ||
      !claimRows(access, D, n))
    return false;
  if (field(13, 1) != field(14, 1))
    for (double &element : lhs)
      element = -element;
  bool adds = input(AddsD) != 0, saturates = field(3, 1) != 0;
  for (unsigned row = 0; row < m; ++row) {
    uint32_t *cells = &x.block.tensors.at(laneOf(row), TensorAddress(input(D)).column);
    for (unsigned column = 0; column < n; ++column)
      sums[column] = !adds ? 0 : sum == kF32 ? asFloat(cells[column]) : decode(sum, cells[column]);
    accumulate({1, n, k}, std::span(lhs).subspan(size_t{row} * k, k), rhs, sums);
    for (unsigned column = 0; column < n; ++column)
      cells[column] = encodeSum(sum, sums[column], saturates);
  }
  return true;
}

Step TensorProduct::operator()(Instance &x) const {
  for (unsigned issuer : Lanes{x.lanes}) {
    Execution execution(x, issuer, *this);
    if (const char *rule = execution.findBrokenRule())
      return x.fail(Fault::Kind::Illegal, std::string("tcgen05.mma needs ") + rule);
    if (!execution.run())
      return Step::Faulted;
  }
  return Step::Next;
}

} // namespace

unsigned takeScaleCount(Instruction &it, std::string_view kind) {
  unsigned depth = kind == "mxf8f6f4" ? 32 : 64, usual = depth / 32;
  unsigned count = it.take("block16") || it.take("scale_vec::4X") ? depth / 16
                   : it.take("block32")                           ? usual
                   : it.take("scale_vec::2X")                     ? 2
                   : it.take("scale_vec::1X")                     ? 1
                   : kind == "mxf4nvf4"                           ? 0
                                                                  : usual;
  if (!it.take("block_scale") || (count != usual && (count != 4 || kind != "mxf4nvf4")))
    it.reject();
  return std::max(count, 1U);
}

void lowerTensorProduct(Instruction &it) {
  std::string_view name = it.takePrefixed("kind::").value_or("");
  const Kind *kind = lookUp(kKinds, name);
  if (!kind || (name == "i8" && !it.b.target().has(TensorIntegers)))
    return it.reject();
  it.ignore({"collector::a::discard"});
  TensorProduct product{kind, it.operand(1).kind == Operand::Kind::Address,
                        kind->isScaled() ? takeScaleCount(it, name) : 0};
  auto address = [&](size_t index) { return it.address(index, Space::Shared).row; };
  size_t last = product.scales != 0 ? 6 : 4;
  if (it.operandCount() != last + 1)
    return it.reject();
  Rows inputs{address(0), product.hasTensorA ? address(1) : it.read(1, {64}), it.read(2, {64}),
              it.read(3, kU32), it.read(last, {1})};
  if (product.scales != 0)
    inputs.insert(inputs.end(), {address(4), address(5)});
  it.b.effect(inputs, 0, product);
}

} // namespace nereid::simulator::ptx
