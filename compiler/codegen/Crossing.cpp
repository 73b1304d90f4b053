#include "compiler/codegen/Crossing.h"

#include "compiler/codegen/MaskWords.h"
#include "compiler/codegen/SharedTile.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/layout/Exchange.h"
#include "compiler/layout/Product.h"

namespace nereid::codegen {
namespace {

Scalars mapWords(Builder &builder, llvm::ArrayRef<llvm::Value *> elements,
                 llvm::function_ref<llvm::Value *(llvm::Value *)> move) {
  return unpackWords(builder, llvm::map_to_vector(packWords(builder, elements), move),
                     elements[0]->getType(), elements.size());
}

/// The bit of a register's number that stands for an index bit.
unsigned strideOf(const Layout &layout, unsigned bit) {
  return extractBits(1U << bit, layout.registerMask());
}

} // namespace

Scalars fromPartner(Emitter &emitter, llvm::ArrayRef<llvm::Value *> elements, unsigned laneBit) {
  return mapWords(emitter.builder, elements,
                  [&](llvm::Value *word) { return emitter.isa->shuffleXor(word, 1U << laneBit); });
}

Scalars choose(Emitter &emitter, llvm::Value *condition, llvm::ArrayRef<llvm::Value *> ifTrue,
               llvm::ArrayRef<llvm::Value *> ifFalse) {
  Builder &builder = emitter.builder;
  llvm::Type *type = ifTrue[0]->getType();
  unsigned width = type->getPrimitiveSizeInBits();
  if ((width == 8 || width == 16) && ifTrue.size() > 1)
    return unpackWords(
        builder,
        choose(emitter, condition, packWords(builder, ifTrue), packWords(builder, ifFalse)), type,
        ifTrue.size());
  Scalars result;
  for (auto [lhs, rhs] : llvm::zip(ifTrue, ifFalse))
    result.push_back(builder.CreateSelect(condition, lhs, rhs));
  return result;
}

std::array<Scalars, 2> splitRegisters(llvm::ArrayRef<llvm::Value *> elements, const Layout &layout,
                                      unsigned bit) {
  unsigned stride = strideOf(layout, bit);
  std::array<Scalars, 2> halves;
  for (auto [number, element] : llvm::enumerate(elements))
    halves[(number & stride) != 0 ? 1 : 0].push_back(element);
  return halves;
}

Scalars joinRegisters(llvm::ArrayRef<llvm::Value *> clear, llvm::ArrayRef<llvm::Value *> set,
                      const Layout &layout, unsigned bit) {
  unsigned stride = strideOf(layout, bit);
  Scalars whole;
  for (unsigned number = 0; number < 2 * clear.size(); ++number)
    whole.push_back(((number & stride) != 0 ? set : clear)[extractBits(number, ~stride)]);
  return whole;
}

Scalars convertInWave(Emitter &emitter, Scalars elements, Layout from, const Layout &to) {
  // Bits that leave the lanes: each lane takes its partner's elements as well.
  for (auto [lane, entry] : llvm::enumerate(from.lanes)) {
    if ((entry & to.registerMask()) == 0)
      continue;
    unsigned bit = llvm::countr_zero(std::exchange(entry, 0));
    Scalars other = fromPartner(emitter, elements, lane);
    llvm::Value *isUpper = emitter.threadBit(lane);
    elements = joinRegisters(choose(emitter, isUpper, other, elements),
                             choose(emitter, isUpper, elements, other), from, bit);
  }

  // Bits that move from one lane bit to another bit of the thread's number.
  llvm::SmallVector<uint32_t> wanted = to.threads();
  llvm::SmallVector<uint32_t> sourceLane(wanted.size());
  bool moves = false;
  for (auto [lane, entry] : llvm::enumerate(from.lanes)) {
    if (entry == 0)
      continue;
    size_t place = llvm::find(wanted, entry) - wanted.begin();
    sourceLane[place] = 1U << lane;
    moves |= place != lane;
  }
  if (moves) {
    llvm::Value *lane = emitter.combineThreadBits(sourceLane);
    elements = mapWords(emitter.builder, elements,
                        [&](llvm::Value *word) { return emitter.isa->shuffleFrom(word, lane); });
  }

  // Bits that leave the registers: each thread keeps its half.
  uint32_t registers = from.registerMask();
  for (auto [place, entry] : llvm::enumerate(wanted)) {
    if ((entry & registers) == 0)
      continue;
    auto halves = splitRegisters(elements, Layout{static_cast<unsigned>(llvm::popcount(registers))},
                                 llvm::countr_zero(extractBits(entry, registers)));
    elements = choose(emitter, emitter.threadBit(place), halves[1], halves[0]);
    registers &= ~entry;
  }
  return elements;
}

Bundle convertThroughShared(Emitter &emitter, mlir::Operation *op, const Bundle &tiles,
                            mlir::TypeRange types, const Layout &from, const Layout &to) {
  llvm::SmallVector<SharedTile, 1> readers;
  unsigned start = 0;
  for (auto [elements, type] : llvm::zip(tiles, types)) {
    unsigned unit = tile::elementBytes(type);
    SharedOffsets offsets = exchangeOffsets(emitter.target, unit, from, to);
    llvm::Value *base = emitter.offsetBy(emitter.memoryOf(op), start);
    SharedTile(emitter, base, offsets, type, from).allowMatrices(MatrixStore).write(elements);
    readers.emplace_back(emitter, base, offsets, type, to).allowMatrices(kReadForms);
    start += llvm::alignTo(unit << from.bits, kVectorBytes);
  }
  emitter.barrier();
  return llvm::map_to_vector<2>(readers, [](SharedTile &reader) { return reader.read(); });
}

void emitOp(Emitter &emitter, wave::ConvertOp op) {
  Layout to = Layout::of(op.getType());
  if (!wave::layoutAttrOf(op.getSource().getType())) {
    std::optional<Scalars> mask = emitMaskByWords(emitter, op.getSource(), to);
    emitter.set(op, mask ? *mask : emitter.get(op.getSource(), to));
    return;
  }
  Scalars source = emitter.get(op.getSource());
  Layout from = Layout::of(op.getSource().getType());
  Exchange exchange = Exchange::plan(from, to, tile::elementBytes(op.getType()));
  if (!exchange.throughShared) {
    emitter.set(op, convertInWave(emitter, source, from, to));
    return;
  }

  unsigned roundBits = llvm::popcount(exchange.roundMask);
  BitMap toPart = dropping(to.bits, exchange.roundMask);
  Layout fromPart = from.map(toPart, to.bits - roundBits), part = to.map(toPart, fromPart.bits);
  BitMap toWhole = invert(toPart, part.bits);
  Scalars result(to.registers());
  for (unsigned round = 0; round < 1U << roundBits; ++round) {
    if (round > 0)
      emitter.barrier();
    uint32_t index = depositBits(round, exchange.roundMask);
    Bundle moved =
        convertThroughShared(emitter, op, {pickRegisters(source, from, fromPart, toWhole, index)},
                             op->getResultTypes(), fromPart, part);
    for (auto [number, element] : llvm::enumerate(moved[0]))
      result[extractBits(mapIndex(toWhole, depositBits(number, part.registerMask())) | index,
                         to.registerMask())] = element;
  }
  emitter.set(op, result);
}

void emitOp(Emitter &emitter, wave::WriteOp op) {
  SharedTile(emitter, op.getBuffer(), emitter.layoutOf(op.getValue().getType()))
      .allowMatrices(MatrixStore)
      .write(emitter.get(op.getValue()));
}

void emitOp(Emitter &emitter, wave::ReadOp op) {
  // In a role, ptxas would gather a held operand's registers anew for each instruction.
  BitList slots;
  for (mlir::OpOperand &use : op->getUses())
    if (auto product = llvm::dyn_cast<wave::MmaOp>(use.getOwner());
        product && product.getInstruction() && op->getParentOfType<wave::RolesOp>())
      slots =
          Product::of(product, emitter.target).slotBits(static_cast<Role>(use.getOperandNumber()));
  Scalars elements = SharedTile(emitter, op.getBuffer(), emitter.layoutOf(op.getType()))
                         .allowMatrices(kReadForms, slots)
                         .read();
  // An integer may well steer a branch or a bulk copy.
  emitter.set(op,
              op.getType().isInteger(32) ? Scalars{emitter.isa->uniform(elements[0])} : elements);
}

void emitOp(Emitter &emitter, tile::GatherOp op) {
  Builder &builder = emitter.builder;
  mlir::RankedTensorType source = op.getSource().getType();
  Layout from = Layout::of(source), to = Layout::of(op.getType());
  llvm::Value *base = emitter.memoryOf(op);
  SharedTile(emitter, base, rowMajorOffsets(from.bits), source, from)
      .write(emitter.get(op.getSource()));
  emitter.barrier();

  uint32_t sourceAxis = dimensionMask(source.getShape(), op.getAxis());
  uint32_t resultAxis = dimensionMask(op.getType().getShape(), op.getAxis());
  auto others = [&](uint32_t index) {
    return depositBits(extractBits(index, ~resultAxis), ~sourceAxis);
  };
  llvm::Value *own = emitter.combineThreadBits(llvm::map_to_vector(to.threads(), others));
  unsigned unit = tile::elementBytes(source);
  Scalars result;
  for (auto [number, position] : llvm::enumerate(emitter.get(op.getIndices()))) {
    llvm::Value *index = builder.CreateAnd(
        builder.CreateMul(position, builder.getInt32(sourceAxis & -sourceAxis)), sourceAxis);
    index = builder.CreateOr(builder.CreateOr(index, own),
                             others(depositBits(number, to.registerMask())));
    llvm::Value *address = emitter.offsetBy(base, builder.CreateMul(index, builder.getInt32(unit)));
    llvm::append_range(result,
                       unpack(builder,
                              builder.CreateAlignedLoad(carrierType(unit, builder.getContext()),
                                                        address, llvm::Align(unit)),
                              registerType(source, builder.getContext())));
  }
  emitter.set(op, result);
}

} // namespace nereid::codegen
