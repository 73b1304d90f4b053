// `mma.sync`, `ldmatrix`, `stmatrix` and `wgmma` (PTX ISA, "Warp Level Matrix Multiply-Accumulate
// Instructions" and "Asynchronous Warpgroup Level Matrix Multiply-Accumulate Instructions").
#include "compiler/simulator/lower/Matrix.h"
#include "compiler/simulator/machine/Machine.h"
#include "compiler/simulator/nvidia/MatrixDescriptor.h"
#include "compiler/simulator/nvidia/Ptx.h"
#include "compiler/simulator/nvidia/Swizzle.h"

namespace nereid::simulator::ptx {
namespace {

constexpr unsigned kGroupWaves = 4;
constexpr unsigned kWaveRows = 16;
constexpr unsigned kGroupDepthBits = 256;

unsigned registerBits(Type type) { return std::max(type.bits, 32U); }

// "Matrix Fragments for mma.m16n8k16" and the other shapes: `lane / 4` is the manual's groupID.

Fragment lhsFragment(Type type, Shape shape, unsigned lanes) {
  unsigned run = registerBits(type) / type.bits, halves = shape.m / 8;
  return {type,
          registerBits(type),
          lanes,
          shape.m * shape.k / lanes,
          shape.k,
          [=](unsigned lane, unsigned slot) -> Element {
            unsigned word = slot / run;
            return {lane / 4 + 8 * (word % halves),
                    (word / halves * 4 + lane % 4) * run + slot % run};
          }};
}

Fragment rhsFragment(Type type, Shape shape, unsigned lanes) {
  unsigned run = registerBits(type) / type.bits;
  return {type,
          registerBits(type),
          lanes,
          shape.k * shape.n / lanes,
          shape.n,
          [=](unsigned lane, unsigned slot) -> Element {
            return {(slot / run * 4 + lane % 4) * run + slot % run, lane / 4};
          }};
}

Fragment sumFragment(Type type, Shape shape, unsigned lanes) {
  return {type,
          registerBits(type),
          lanes,
          shape.m * shape.n / lanes,
          shape.n,
          [](unsigned lane, unsigned slot) -> Element {
            return {lane / 4 + 8 * (slot / 2 % 2), 8 * (slot / 4) + 2 * (lane % 4) + slot % 2};
          }};
}

Shape takeShape(Instruction &it) {
  std::string_view text = it.takePrefixed("m").value_or("");
  Shape shape{consumeNumber(text), 0, 0};
  shape.n = consumePrefix(text, "n") ? consumeNumber(text) : 0;
  shape.k = consumePrefix(text, "k") ? consumeNumber(text) : 0;
  return shape;
}

/// "Block Scaling": each four lanes hold the scales of a column of B in one of them, and those of
/// two rows of A in a pair. The operands from the fifth on are each side's bytes and selectors.
void takeScales(Instruction &it, std::string_view kind, Product &product, Rows &inputs) {
  unsigned count = takeScaleCount(it, kind);
  Type type = count == 4 && it.take("ue4m3") ? kUE4M3 : kE8M0;
  if ((type == kE8M0 && !it.take("ue8m0")) || product.shape.m != 16 ||
      product.shape.k != (kind == "mxf8f6f4" ? 32 : 64))
    return it.reject();
  for (size_t side = 0; side < 2; ++side) {
    Rows selectors = it.readList(5 + 2 * side, {16});
    if (selectors.size() != 2)
      return it.reject();
    Word byte = it.b.immediate(selectors[0]), thread = it.b.immediate(selectors[1]);
    if (byte > 3 || byte % count != 0 || thread > (side == 0 ? 1 : 3))
      return it.reject();
    inputs.push_back(it.read(4 + 2 * side, kU32));
    product.scales.push_back(
        {type, count, static_cast<unsigned>(byte), [=](unsigned outer, unsigned) -> unsigned {
           return side == 0 ? outer % 8 * 4 + thread * 2 + outer / 8 : outer * 4 + thread;
         }});
  }
}

void lowerMma(Instruction &it) {
  it.ignore({"sync", "aligned"});
  Shape shape = takeShape(it);
  Type d = it.takeType().element, a = it.takeType().element, b = it.takeType().element,
       c = it.takeType().element;
  std::string_view kind = it.takePrefixed("kind::").value_or("");
  if (!kind.empty() && it.b.target().matrix != MatrixFamily::BlackwellRtx)
    return it.reject();
  if (kind.ends_with("f8f6f4"))
    a.bits = b.bits = 8;
  unsigned depth = shape.k * a.bits / registerBits(a);
  if (!it.take("row") || !it.take("col") || (shape.m != 8 && shape.m != 16) || shape.n != 8 ||
      a.bits != b.bits || (a.bits < 8) != kind.starts_with("mxf4") || c.bits < 16 || d.bits < 16 ||
      (depth != 4 && depth != 8 && depth != 16))
    return it.reject();
  Rows inputs;
  for (auto [index, type] : {std::pair{1, a}, {2, b}, {3, c}})
    for (Row row : it.readList(index, {registerBits(type)}))
      inputs.push_back(row);
  unsigned lanes = it.b.target().waveSize;
  Product product{shape,
                  lhsFragment(a, shape, lanes),
                  rhsFragment(b, shape, lanes),
                  sumFragment(c, shape, lanes),
                  sumFragment(d, shape, lanes),
                  it.take("satfinite")};
  if (kind.starts_with("mx"))
    takeScales(it, kind, product, inputs);
  // On Hopper, ptxas turns this instruction into products of fp16.
  if (a.isFloat() && a.bits == 8 && it.b.target().has(ShortFp8Sums) &&
      it.b.target().matrix != MatrixFamily::Hopper)
    product.shortRun = 16;
  it.write({registerBits(d)}, multiply(it.b, std::move(product), inputs));
}

/// Lane `8 i + r` gives the address of row `r` of matrix `i`. Each lane holds two neighbours of row
/// `lane / 4`, or with `.trans` of that column.
Step moveMatrices(Instance &x, unsigned count, bool transposed, bool stores) {
  if (!x.requireWholeWave(stores ? "stmatrix" : "ldmatrix"))
    return Step::Faulted;
  for (unsigned index = 0; index < count; ++index) {
    uint16_t matrix[8][8];
    auto element = [&](unsigned lane, unsigned half) -> uint16_t & {
      unsigned along = 2 * (lane % 4) + half;
      return transposed ? matrix[along][lane / 4] : matrix[lane / 4][along];
    };
    for (unsigned lane = 0; stores && lane < x.width; ++lane) {
      element(lane, 0) = x.in(1 + index)[lane];
      element(lane, 1) = x.in(1 + index)[lane] >> 16;
    }
    for (unsigned row = 0; row < 8; ++row) {
      unsigned lane = 8 * index + row;
      Word address = x.in(0)[lane];
      if (!x.checkAlignment(lane, address, kChunkBytes, stores) ||
          !(stores ? x.writeShared(x.accessor(lane), address, kChunkBytes, matrix[row])
                   : x.readShared(x.accessor(lane), address, kChunkBytes, matrix[row])))
        return Step::Faulted;
    }
    for (unsigned lane = 0; !stores && lane < x.width; ++lane)
      x.out(index)[lane] = element(lane, 0) | Word{element(lane, 1)} << 16;
  }
  x.wave.converge();
  return Step::Next;
}

void lowerMatrixMove(Instruction &it) {
  bool stores = it.name == "stmatrix", transposed = it.take("trans");
  it.ignore({"sync", "aligned", "m8n8", "b16", "x1"});
  unsigned count = it.take("x4") ? 4 : it.take("x2") ? 2 : 1;
  Space space = it.takeSpace();
  Rows inputs{castAddress(it.b, it.address(stores ? 0 : 1, space).row, space, Space::Shared)};
  if (stores) {
    for (Row row : it.readList(1, kU32))
      inputs.push_back(row);
    if (inputs.size() != count + 1)
      return it.reject();
  }
  Rows results = it.b.effect(inputs, stores ? 0 : count, [=](Instance &x) {
    return moveMatrices(x, count, transposed, stores);
  });
  if (!stores)
    it.write(kU32, results);
}

struct GroupOperand {
  Type type;
  bool transposed = false;
};

/// One warp's share of a `wgmma.mma_async`. The inputs are B's descriptor, scale-d, A, and D.
struct GroupProduct {
  Shape shape;
  GroupOperand a, b;
  std::optional<Fragment> registersOfA;
  Fragment d;
  double sign = 1;
  bool saturates = false;

  unsigned firstOfD() const { return 2 + (registersOfA ? registersOfA->rowCount() : 1); }
  bool read(Instance &x, const Accessor &unit, bool isA, std::span<double> matrix) const;
  Step operator()(Instance &x) const;
};

bool GroupProduct::read(Instance &x, const Accessor &unit, bool isA,
                        std::span<double> matrix) const {
  if (!x.requireUniform(isA ? 2 : 0, "a matrix descriptor"))
    return false;
  std::optional<MatrixDescriptor> descriptor =
      MatrixDescriptor::ofWarpGroup(x, x.first(isA ? 2 : 0));
  auto [type, transposed] = isA ? a : b;
  SharedOperand operand{type,
                        kChunkBytes * 8 / type.bits,
                        transposed,
                        isA,
                        isA ? x.wave.index % kGroupWaves * kWaveRows : 0,
                        isA ? shape.m : shape.n,
                        shape.k};
  return descriptor && operand.read(x, unit, *descriptor, matrix);
}

std::span<Wave> groupOf(Instance &x) {
  size_t first = size_t{x.wave.index} / kGroupWaves * kGroupWaves;
  return std::span(x.block.waves)
      .subspan(first, std::min<size_t>(kGroupWaves, x.block.waves.size() - first));
}

/// The product is computed at once. Its operands stay in use, and its result stays tagged with its
/// group, until a wait covers that group.
Step GroupProduct::operator()(Instance &x) const {
  if (!x.requireWholeWave("wgmma") || !x.requireUniform(1, "wgmma's scale-d"))
    return Step::Faulted;
  if (groupOf(x).size() != kGroupWaves)
    return x.fail(Fault::Kind::Illegal, "wgmma needs a whole warp group");
  if (!x.wave.multipliesFenced && (registersOfA || x.first(firstOfD()) >> 32 == 0))
    return x.fail(Fault::Kind::Illegal, "wgmma takes registers with no wgmma.fence before it");
  Accessor unit = x.enqueue(x.wave.multiplies, AgentKind::GroupMultiplies, kManyLanes);
  for (Wave &wave : groupOf(x))
    wave.multiplies.agent = x.wave.multiplies.agent;

  auto [m, n, k] = shape;
  std::vector<double> lhs(size_t{m} * k), rhs(size_t{k} * n), sums(size_t{m} * n);
  if (!(registersOfA ? registersOfA->gather(x, 2, lhs) : read(x, unit, true, lhs)) ||
      !read(x, unit, false, rhs))
    return Step::Faulted;
  for (double &element : lhs)
    element *= sign;
  if (x.first(1) != 0)
    d.gather(x, firstOfD(), sums);
  if (a.type.isFloat() && a.type.bits == 8)
    accumulateShort(shape, k, lhs, rhs, sums);
  else
    accumulate(shape, lhs, rhs, sums);
  d.scatter(x, sums, saturates, x.wave.multiplies.time);
  x.wave.converge();
  return Step::Next;
}

void lowerGroupProduct(Instruction &it) {
  Builder &b = it.b;
  Shape whole = takeShape(it);
  Type sum = it.takeType().element;
  GroupProduct p{{kWaveRows, whole.n, whole.k}, {it.takeType().element}, {it.takeType().element}};
  if (whole.m != kWaveRows * kGroupWaves || whole.n == 0 || whole.n > 256 || whole.n % 8 != 0 ||
      whole.k * p.a.type.bits != kGroupDepthBits || p.a.type.bits != p.b.type.bits ||
      p.a.type.bits < 8 || p.a.type.bits > 32 || (sum.bits != 16 && sum.bits != 32))
    return it.reject();
  p.saturates = it.take("satfinite");
  p.d = sumFragment(sum, p.shape, b.target().waveSize);
  if (it.operand(1).kind == Operand::Kind::List)
    p.registersOfA = lhsFragment(p.a.type, p.shape, b.target().waveSize);

  size_t next = 4;
  auto immediate = [&] { return signExtend(b.immediate(it.read(next++, kU32)), 32); };
  for (unsigned scales = sum.isFloat() ? 2 : 0; scales > 0; --scales)
    p.sign *= static_cast<double>(immediate());
  if (p.a.type.bits == 16) {
    p.a.transposed = !p.registersOfA && immediate() != 0;
    p.b.transposed = immediate() != 0;
  }

  Rows inputs{it.read(2, {64}), it.read(3, {1})};
  for (const Rows &rows : {it.readList(1, {p.registersOfA ? 32U : 64U}), it.readList(0, kU32)})
    inputs.insert(inputs.end(), rows.begin(), rows.end());
  unsigned firstOfD = p.firstOfD(), results = p.d.rowCount();
  if (next != it.operandCount() || inputs.size() != firstOfD + results)
    return it.reject();
  Rows rows = b.effect(inputs, results, std::move(p));
  b.carriesUnawaited(firstOfD);
  it.write(kU32, rows);
}

/// A group is complete only when all four warps have issued it.
Step waitForGroups(Instance &x, Word pending) {
  if (!x.requireWholeWave("wgmma.wait_group"))
    return Step::Faulted;
  Queue &queue = x.wave.multiplies;
  for (const Wave &peer : groupOf(x))
    if (peer.multiplies.time + pending < queue.time)
      return x.waitFor("the wgmma of another wave in its group");
  queue.wait(x.lanes, pending);
  if (queue.agent != kNoAgent)
    x.wave.knowledge.ordered.advance(queue.agent, {queue.done});
  x.wave.multipliesFenced = false;
  x.wave.converge();
  for (unsigned index = 0; index < x.op.results; ++index) {
    Word kept = x.first(index) >> 32 <= queue.done ? UINT32_MAX : ~Word{0};
    for (unsigned lane = 0; lane < x.width; ++lane)
      x.out(index)[lane] = x.in(index)[lane] & kept;
  }
  return Step::Next;
}

void lowerGroupWait(Instruction &it) {
  std::vector<Register *> tied;
  Rows inputs;
  for (Register &output : it.outputs()) {
    if (output.bits <= 32) {
      tied.push_back(&output);
      inputs.push_back(output.row);
    }
  }
  Word pending = it.b.immediate(it.read(0, kU32));
  Rows rows =
      it.b.effect(inputs, inputs.size(), [=](Instance &x) { return waitForGroups(x, pending); });
  it.b.carriesUnawaited(0);
  for (size_t index = 0; index < tied.size(); ++index)
    tied[index]->row = rows[index];
}

void lowerGroupInstruction(Instruction &it) {
  it.ignore({"sync", "aligned"});
  if (it.take("mma_async"))
    return lowerGroupProduct(it);
  if (it.take("wait_group"))
    return lowerGroupWait(it);
  bool fences = it.take("fence");
  if (!fences && !it.take("commit_group"))
    return it.reject();
  it.b.effect({}, 0, [fences](Instance &x) {
    if (!x.requireWholeWave("wgmma"))
      return Step::Faulted;
    x.wave.multipliesFenced |= fences;
    fences ? x.wave.synchronize() : x.wave.multiplies.commit(x.lanes);
    return Step::Next;
  });
}

} // namespace

bool lowerMatrix(Instruction &it) {
  if (it.name == "mma")
    lowerMma(it);
  else if (it.name == "ldmatrix" || it.name == "stmatrix")
    lowerMatrixMove(it);
  else if (it.name == "wgmma")
    lowerGroupInstruction(it);
  else if (it.name == "tcgen05")
    lowerTensorMemory(it);
  else
    return false;
  return true;
}

} // namespace nereid::simulator::ptx
