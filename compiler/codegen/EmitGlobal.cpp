// Loads, stores and atomics in global memory.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/codegen/SharedTile.h"
#include "compiler/codegen/scalar/Effects.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/codegen/scalar/Predication.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/ConstantRange.h>

namespace nereid::codegen {
namespace {

/// Whether masked lanes of an access need only read zero or write nothing.
bool mayUseLimit(mlir::Operation *op, const Target &target) {
  auto load = llvm::dyn_cast<tile::LoadOp>(op);
  if (op->hasAttr(kRaggedAttr))
    return false;
  if (auto store = llvm::dyn_cast<tile::StoreOp>(op))
    return store.getCache() != tile::CacheHint::WriteThrough;
  return load ? !load.getIsVolatile() && isZeroFill(load.getOther())
              : llvm::isa<wave::CopyOp>(op) && target.has(DirectToShared);
}

llvm::ConstantRange rangeOf(llvm::Value *count) {
  return llvm::computeConstantRange(count, /*ForSigned=*/true);
}

/// One thread's share of an access, as a list of vectors.
class Access {
public:
  /// In a view, `thread` may name another thread whose share is to be taken.
  Access(Emitter &emitter, mlir::Operation *op, const Layout &layout, size_t maxVectorBits = 4,
         llvm::Value *thread = nullptr)
      : emitter(emitter), builder(emitter.builder), registers(layout.registerMask()),
        vector(Contiguity::of(op).vectorIn(layout)),
        view(pointerOf(op).getDefiningOp<tile::ViewOp>()) {
    isRagged = op->hasAttr(kRaggedAttr);
    vector.truncate(std::min(vector.size(), maxVectorBits));
    unit = tile::elementBytes(
        llvm::cast<tile::PointerType>(mlir::getElementTypeOrSelf(pointerOf(op))).getPointee());
    if (mlir::Value mask = maskOf(op))
      masks = emitter.get(mask, layout);
    if (view)
      locateInView(layout, thread);
    else
      pointers = emitter.get(pointerOf(op), layout);
    if (isCompact && emitter.target.has(BufferAccess))
      prepareForBuffer(op);
  }

  unsigned count() const { return 1U << (llvm::popcount(registers) - vector.size()); }
  unsigned bytes() const { return unit << vector.size(); }
  llvm::Type *carrier() const { return carrierType(bytes(), builder.getContext()); }
  uint32_t indexOf(unsigned number) const {
    return depositBits(number, registers & ~maskOf(vector));
  }

  Scalars gather(llvm::ArrayRef<llvm::Value *> tile, unsigned number) const {
    Scalars part;
    for (unsigned i = 0; i < 1U << vector.size(); ++i)
      part.push_back(tile[registerOf(number, i)]);
    return part;
  }

  void scatter(llvm::ArrayRef<llvm::Value *> part, unsigned number, Scalars &tile) const {
    for (auto [i, element] : llvm::enumerate(part))
      tile[registerOf(number, i)] = element;
  }

  /// Of a whole vector.
  GlobalAddress address(unsigned number) {
    GlobalAddress address = addressOf(number, 0);
    if (isRagged)
      address.predicate = addressOf(number, length() - 1).predicate;
    return address;
  }

  /// Whether the count ends within a vector; null if it cannot.
  llvm::Value *isCut(unsigned number) {
    llvm::Value *whole = isRagged && length() > 1 ? address(number).predicate : nullptr;
    if (!whole)
      return nullptr;
    llvm::Value *cut = builder.CreateNot(whole);
    if (llvm::Value *begins = addressOf(number, 0).predicate)
      cut = builder.CreateAnd(cut, begins);
    return cut == builder.getFalse() ? nullptr : cut;
  }

  unsigned length() const { return 1U << vector.size(); }

  GlobalAddress addressOf(unsigned number, unsigned element) {
    GlobalAddress address = view ? addressInView(indexOf(number) | spreadBits(element, vector))
                                 : GlobalAddress{pointers[registerOf(number, element)]};
    if (!masks.empty())
      address.predicate = emitter.both(address.predicate, masks[registerOf(number, element)]);
    return address;
  }

private:
  struct Dimension {
    uint32_t mask;
    llvm::Value *stride; ///< In bytes.
    llvm::Value *room;   ///< How far past the thread's first position the count is, or null.
    mlir::Value count;
    llvm::Value *lead = nullptr; ///< How far past that position the start is, or null.
  };

  unsigned registerOf(unsigned number, unsigned element) const {
    return extractBits(indexOf(number) | spreadBits(element, vector), registers);
  }

  void locateInView(const Layout &layout, llvm::Value *thread) {
    isCompact = view->hasAttr(wave::kCompactAttr);
    llvm::Type *type = isCompact ? builder.getInt32Ty() : builder.getInt64Ty();
    offset = llvm::ConstantInt::get(type, 0);
    for (auto [number, side] : llvm::enumerate(view.getType().getShape())) {
      Dimension dimension{dimensionMask(view.getType().getShape(), number)};
      llvm::Value *position = emitter.combineThreadBits(
          llvm::map_to_vector(layout.threads(),
                              [&](uint32_t entry) { return extractBits(entry, dimension.mask); }),
          thread);
      dimension.stride =
          builder.CreateMul(builder.CreateTrunc(emitter.scalar(view.getStrides()[number]), type),
                            llvm::ConstantInt::get(type, unit));
      offset = builder.CreateAdd(
          offset, builder.CreateMul(builder.CreateZExt(position, type), dimension.stride));
      dimension.count = view.getCounts()[number];
      if (constantValue(dimension.count) != side)
        dimension.room = builder.CreateNSWSub(emitter.scalar(dimension.count), position);
      if (!view.getStarts().empty() && constantValue(view.getStarts()[number]) != 0)
        dimension.lead = builder.CreateNSWSub(emitter.scalar(view.getStarts()[number]), position);
      dimensions.push_back(dimension);
    }
    if (std::optional<uint32_t> indexed = view.getIndexed()) {
      indexedMask = dimensions[*indexed].mask;
      rowLayout = layout.map(dropping(layout.bits, ~indexedMask), llvm::popcount(indexedMask));
      rowOffsets = emitter.get(view.getOffsets(), rowLayout);
    }
    base = emitter.scalar(view.getBase());
    if (!isCompact)
      base = builder.CreatePtrAdd(base, offset);
  }

  /// Whether one step along a dimension is known to pass all of the other dimensions.
  bool isOutermost(const Dimension &outer) const {
    auto *step = llvm::dyn_cast<llvm::ConstantInt>(outer.stride);
    int64_t span = unit;
    for (const Dimension &inner : dimensions) {
      auto *stride = llvm::dyn_cast<llvm::ConstantInt>(inner.stride);
      if (!stride)
        return false;
      span += &inner == &outer ? 0 : stride->getSExtValue() * extractBits(~0U, inner.mask);
    }
    return span <= step->getSExtValue();
  }

  /// Leaves to the buffer's own range check what it can do: the count of the outermost dimension,
  /// and a mask that is the same for the whole tile. The counts that a loop changes are tested
  /// last.
  void prepareForBuffer(mlir::Operation *op) {
    auto isLocal = [&](mlir::Value count) { return count.getParentBlock() == op->getBlock(); };
    if (isLocal(dimensions.front().count))
      std::swap(dimensions.front(), dimensions.back());
    if (!mayUseLimit(op, emitter.target))
      return;
    for (Dimension &dimension : dimensions) {
      if (!dimension.room || !isOutermost(dimension))
        continue;
      llvm::Value *count = emitter.scalar(dimension.count);
      llvm::ConstantInt *side = builder.getInt32(1U << llvm::popcount(dimension.mask));
      if (llvm::computeConstantRange(count, /*ForSigned=*/false)
              .getUnsignedMax()
              .ugt(side->getValue()))
        count = builder.CreateBinaryIntrinsic(
            llvm::Intrinsic::smax,
            builder.CreateBinaryIntrinsic(llvm::Intrinsic::smin, count, side), builder.getInt32(0));
      limit = builder.CreateMul(count, dimension.stride);
      dimension.room = nullptr;
    }
    if (!masks.empty() && splatSource(maskOf(op))) {
      limit = builder.CreateSelect(masks[0], limit ? limit : builder.getInt32(1U << 31),
                                   builder.getInt32(0));
      masks.clear();
    }
  }

  GlobalAddress addressInView(uint32_t index) {
    GlobalAddress address{.base = base, .limit = limit};
    llvm::Value *variable = llvm::ConstantInt::get(offset->getType(), 0);
    int64_t constant = 0;
    for (const Dimension &dimension : dimensions) {
      uint32_t position = extractBits(index, dimension.mask);
      if (auto *known = llvm::dyn_cast<llvm::ConstantInt>(dimension.stride))
        constant += known->getSExtValue() * position;
      else
        variable = builder.CreateAdd(
            variable, builder.CreateMul(dimension.stride,
                                        llvm::ConstantInt::get(offset->getType(), position)));
      if (dimension.room && rangeOf(emitter.scalar(dimension.count)).getSignedMax().sle(position))
        address.predicate = builder.getFalse();
      else if (dimension.room)
        address.predicate = emitter.both(
            address.predicate, builder.CreateICmpSGT(dimension.room, builder.getInt32(position)));
      if (dimension.lead)
        address.predicate = emitter.both(
            address.predicate, builder.CreateICmpSLE(dimension.lead, builder.getInt32(position)));
    }
    if (!rowOffsets.empty()) {
      llvm::Value *row =
          rowOffsets[extractBits(extractBits(index, indexedMask), rowLayout.registerMask())];
      variable = builder.CreateAdd(variable, builder.CreateMul(row, builder.getInt64(unit)));
    }
    if (isCompact) {
      address.offset = builder.CreateAdd(offset, variable);
      address.constant = constant;
    } else {
      address.base =
          builder.CreatePtrAdd(builder.CreatePtrAdd(base, variable), builder.getInt64(constant));
    }
    return address;
  }

  Emitter &emitter;
  Builder &builder;
  uint32_t registers;
  BitList vector;
  unsigned unit = 0;
  Scalars pointers, masks;

  tile::ViewOp view;
  bool isCompact = false, isRagged = false;
  llvm::Value *base = nullptr, *offset = nullptr, *limit = nullptr;
  llvm::SmallVector<Dimension, 2> dimensions;
  uint32_t indexedMask = 0;
  Layout rowLayout;
  Scalars rowOffsets;
};

llvm::Type *elementCarrier(const Access &access) {
  return carrierType(access.bytes() / access.length(), access.carrier()->getContext());
}

// A vector that is cut goes element by element. Its last is never among them.

llvm::Value *loadCut(Emitter &emitter, Access &access, unsigned number, llvm::Value *fill) {
  Scalars part =
      unpack(emitter.builder, fill ? fill : llvm::Constant::getNullValue(access.carrier()),
             elementCarrier(access));
  for (unsigned i = 0; i + 1 < access.length(); ++i)
    if (GlobalAddress address = access.addressOf(number, i);
        address.predicate != emitter.builder.getFalse())
      part[i] = emitter.isa->load(elementCarrier(access), address, part[i]);
  return pack(emitter.builder, part, access.carrier());
}

void storeCut(Emitter &emitter, Access &access, unsigned number, const Scalars &part) {
  for (unsigned i = 0; i + 1 < access.length(); ++i)
    if (GlobalAddress address = access.addressOf(number, i);
        address.predicate != emitter.builder.getFalse())
      emitter.isa->store(pack(emitter.builder, part[i], elementCarrier(access)), address);
}

/// Gives each element's value from the thread that owns it to those that hold copies.
void setFromOwners(Emitter &emitter, mlir::Value result, llvm::Value *isOwner, Scalars values) {
  if (mlir::Operation *op = result.getDefiningOp(); op->hasAttr(wave::kOffsetAttr)) {
    Layout layout = emitter.layoutOf(result.getType());
    auto scratch = [&] {
      return SharedTile(emitter, emitter.memoryOf(op), rowMajorOffsets(layout.bits),
                        result.getType(), layout);
    };
    emitter.when(isOwner, [&] { scratch().write(values); });
    emitter.barrier(/*global=*/true);
    values = scratch().read();
  }
  emitter.set(result, values);
}

/// One thread makes each element's update. A scalar atomic acts for the whole program, so it also
/// orders the accesses of the other threads.
template <class Op>
void emitUpdate(Emitter &emitter, Op op, size_t maxVectorBits,
                llvm::function_ref<Scalars(Access &, unsigned, const GlobalAddress &)> update) {
  Layout layout = emitter.layoutOf(op.getType());
  bool releases =
      op.getOrdering() == tile::Ordering::Release || op.getOrdering() == tile::Ordering::AcqRel;
  if (layout.bits == 0 && releases)
    emitter.barrier(/*global=*/true);
  Access access(emitter, op, layout, maxVectorBits);
  llvm::Value *isOwner = emitter.isOwner(layout);
  Scalars old(layout.registers());
  for (unsigned number = 0; number < access.count(); ++number) {
    GlobalAddress address = access.address(number);
    address.predicate = emitter.both(address.predicate, isOwner);
    access.scatter(update(access, number, address), number, old);
  }
  setFromOwners(emitter, op->getResult(0), isOwner, old);
}

/// The lanes of a direct copy land one after another, so the swizzle moves to the source: each lane
/// fetches the vector that belongs at its place.
void copyDirectly(Emitter &emitter, wave::CopyOp op, const Layout &layout) {
  Builder &builder = emitter.builder;
  unsigned unit = tile::elementBytes(op.getBuffer().getType().getTile());
  SharedOffsets places, exchanges;
  for (uint32_t offset : op.getBuffer().getType().getOffsets()) {
    places.push_back(llvm::bit_floor(offset) * unit);
    exchanges.push_back((offset * unit ^ places.back()) / kVectorBytes);
  }
  auto ofThreads = [&](const SharedOffsets &offsets) {
    return llvm::map_to_vector(layout.threads(),
                               [&](uint32_t entry) { return offsetOf(offsets, entry); });
  };
  llvm::Value *start =
      emitter.offsetBy(emitter.scalar(op.getBuffer()),
                       emitter.combineThreadBits(ofThreads(places), emitter.firstThreadOfWave()));
  llvm::Value *partner =
      builder.CreateXor(emitter.threadId(), emitter.combineThreadBits(ofThreads(exchanges)));
  Access own(emitter, op, layout);
  for (unsigned number = 0; number < own.count(); ++number) {
    uint32_t index = own.indexOf(number);
    Access access(emitter, op, layout, layout.bits,
                  builder.CreateXor(partner, offsetOf(exchanges, index)));
    GlobalAddress source = access.address(number);
    source.cache = op.getCache();
    emitter.isa->copyAsync(emitter.offsetBy(start, offsetOf(places, index)), source, kVectorBytes);
  }
}

} // namespace

void emitOp(Emitter &emitter, tile::LoadOp op) {
  Builder &builder = emitter.builder;
  Layout layout = emitter.layoutOf(op.getType());
  Access access(emitter, op, layout);
  Scalars other = op.getOther() ? emitter.get(op.getOther()) : Scalars();
  Scalars result(layout.registers());
  for (unsigned number = 0; number < access.count(); ++number) {
    GlobalAddress address = access.address(number);
    address.cache = op.getCache();
    address.isVolatile = op.getIsVolatile();
    llvm::Value *fill =
        other.empty() ? nullptr : pack(builder, access.gather(other, number), access.carrier());
    llvm::Value *word = address.predicate != builder.getFalse()
                            ? emitter.isa->load(access.carrier(), address, fill)
                        : fill ? fill
                               : llvm::Constant::getNullValue(access.carrier());
    if (llvm::Value *isCut = access.isCut(number))
      word =
          emitWhere(builder, isCut, word, [&] { return loadCut(emitter, access, number, fill); });
    access.scatter(unpack(builder, word, registerType(op.getType(), builder.getContext())), number,
                   result);
  }
  emitter.set(op, result);
}

void emitOp(Emitter &emitter, tile::StoreOp op) {
  Layout layout = emitter.layoutOf(op.getValue().getType());
  Access access(emitter, op, layout);
  Scalars value = emitter.get(op.getValue());
  llvm::Value *isOwner = emitter.isOwner(layout);
  for (unsigned number = 0; number < access.count(); ++number) {
    GlobalAddress address = access.address(number);
    address.cache = op.getCache();
    address.predicate = emitter.both(address.predicate, isOwner);
    if (address.predicate != emitter.builder.getFalse())
      emitter.isa->store(pack(emitter.builder, access.gather(value, number), access.carrier()),
                         address);
    if (llvm::Value *isCut = access.isCut(number))
      emitter.when(emitter.both(isCut, isOwner),
                   [&] { storeCut(emitter, access, number, access.gather(value, number)); });
  }
}

void emitThreadCopy(Emitter &emitter, wave::CopyOp op) {
  Layout layout = Layout::of(op.getLayoutAttr(), indexBits(op.getPointer().getType()));
  emitter.when(emitter.isOwner(layout), [&] {
    // Between several waves a barrier has waited already.
    if (emitter.waves() == 1)
      emitter.isa->waitShared();
    if (emitter.target.has(DirectToShared)) {
      copyDirectly(emitter, op, layout);
      return;
    }
    Access access(emitter, op, layout);
    SharedTile buffer(emitter, op.getBuffer(), layout);
    for (unsigned number = 0; number < access.count(); ++number) {
      llvm::Value *place = buffer.address(access.indexOf(number));
      GlobalAddress source = access.address(number);
      source.cache = op.getCache();
      emitter.isa->copyAsync(place, source, access.bytes());
    }
  });
}

void emitOp(Emitter &emitter, tile::AtomicOp op) {
  Scalars value = emitter.get(op.getValue());
  emitUpdate(emitter, op, llvm::Log2_32(atomicWidth(emitter.target, op)),
             [&](Access &access, unsigned number, const GlobalAddress &address) {
               return emitAtomic(emitter.isa->scalar(), op, address.base,
                                 access.gather(value, number), address.predicate);
             });
}

void emitOp(Emitter &emitter, tile::CompareSwapOp op) {
  Scalars expected = emitter.get(op.getExpected()), value = emitter.get(op.getValue());
  emitUpdate(emitter, op, 0, [&](Access &, unsigned number, const GlobalAddress &address) {
    return Scalars{emitCompareSwap(emitter.isa->scalar(), op, address.base, expected[number],
                                   value[number], address.predicate)};
  });
}

void emitOp(Emitter &emitter, tile::ClockOp op) {
  setFromOwners(emitter, op, emitter.isOwner(emitter.layoutOf(op.getType())),
                {emitter.isa->scalar().readClock()});
}

} // namespace nereid::codegen
