// Verifiers of the wave ops, and of the dialect's attributes on other ops.
#include "dialects/wave/Wave.h"

using namespace mlir;

namespace nereid::wave {
namespace {

LogicalResult verifyPlaced(Operation *op, Type type, RankedTensorType other) {
  auto placed = dyn_cast<RankedTensorType>(type);
  if (!placed) {
    if (other.getNumElements() != 1 || other.getElementType() != type)
      return op->emitOpError("expected a buffer of one ") << type << ", got " << other;
    return success();
  }
  LayoutAttr layout = layoutAttrOf(placed);
  if (!layout)
    return op->emitOpError("expected a layout on ") << placed;
  for (uint32_t entry : llvm::concat<const uint32_t>(layout.getLanes(), layout.getWaves()))
    if (entry >= placed.getNumElements())
      return op->emitOpError("expected layout entries below ")
             << placed.getNumElements() << ", got " << entry;
  if (placed.getShape() != other.getShape() || placed.getElementType() != other.getElementType())
    return op->emitOpError("expected the same tile on both sides, got ")
           << placed << " and " << other;
  return success();
}

LogicalResult verifyBulk(Operation *op, Value pointer, unsigned map) {
  auto view = pointer.getDefiningOp<tile::ViewOp>();
  if (!view || view.getType().getRank() != 2 || (view.getOffsets() && !isa<CopyOp>(op)))
    return op->emitOpError("expected a view of rank two, which only a load may index");
  if (size_t maps = planOf(op).tensorMaps.size(); map >= maps)
    return op->emitOpError("expected one of the plan's ") << maps << " tensor maps, got " << map;
  return success();
}

bool isForProduct(Type token) { return static_cast<bool>(tileOf(token)); }

} // namespace

LogicalResult WaveDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  bool isAccess = isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CompareSwapOp, CopyOp>(op);
  if ((name == kPlanAttr && isa<tile::KernelOp>(op) && isa<PlanAttr>(value)) ||
      (name == kResourcesAttr && isa<tile::KernelOp>(op) && isa<ResourcesAttr>(value)) ||
      (name == kContiguousAttr && isAccess && isa<DenseI32ArrayAttr>(value)) ||
      (name == kVectorAttr && isAccess && isa<IntegerAttr>(value)) ||
      ((name == kCompactAttr || name == kOneSidedAttr) && isa<tile::ViewOp>(op) &&
       isa<UnitAttr>(value)) ||
      (name == kProgramsAttr && isa<LoopLikeOpInterface>(op) && isa<UnitAttr>(value)) ||
      (name == kColumnsAttr && isa<tile::KernelOp>(op) && isa<IntegerAttr>(value)) ||
      (name == kColumnsAttr && isa<AllocOp, MmaOp, IssueOp, ReadyOp>(op) &&
       isa<DenseI32ArrayAttr>(value) && cast<DenseI32ArrayAttr>(value).size() == 3) ||
      (name == kOffsetAttr && isa<IntegerAttr>(value)))
    return success();
  return op->emitOpError("cannot take ") << name << " = " << value;
}

LogicalResult ConvertOp::verify() { return verifyPlaced(*this, getType(), getSource().getType()); }

LogicalResult ReinterpretOp::verify() {
  if (getSource().getType().bytes() != getType().bytes())
    return emitOpError("expected ")
           << getSource().getType().bytes() << " bytes, got " << getType().bytes();
  return success();
}

LogicalResult WriteOp::verify() {
  return verifyPlaced(*this, getValue().getType(), getBuffer().getType().getTile());
}

LogicalResult ReadOp::verify() {
  return verifyPlaced(*this, getType(), getBuffer().getType().getTile());
}

LogicalResult MmaOp::verify() {
  RankedTensorType result = tileOf(getType());
  if (!result || !layoutAttrOf(result) || tileOf(getAccumulator().getType()) != result)
    return emitOpError("expected an accumulator and a result of one placed tile");
  if (getWarpGroup() && (getInstruction() || !isa<BufferType>(getRhs().getType())))
    return emitOpError("expected no instruction and a buffer on the right, for a warp group");
  bool givesToken = isa<TokenType>(getType());
  if (((givesToken || getCarried()) && !getWarpGroup()) ||
      (isa<TokenType>(getAccumulator().getType()) && !givesToken))
    return emitOpError("expected a warp group that gives a token, for asynchronous work");
  if (!getScales().empty() && getScales().size() != 2)
    return emitOpError("expected no scales or two, got ") << getScales().size();
  ArrayRef<int64_t> lhs = tileOf(getLhs().getType()).getShape();
  ArrayRef<int64_t> rhs = tileOf(getRhs().getType()).getShape();
  auto depthOf = [&](unsigned side) {
    RankedTensorType tile = tileOf(getOperand(side).getType());
    bool isPacked = !getScales().empty() && tile.getElementType().isInteger(8);
    return tile.getDimSize(tile.getRank() - 1 - side) << (isPacked ? 1 : 0);
  };
  if (lhs.size() < 2 || lhs.size() != rhs.size() || depthOf(0) != depthOf(1) ||
      lhs.drop_back() != result.getShape().drop_back() || rhs.back() != result.getShape().back())
    return emitOpError("cannot multiply [") << lhs << "] by [" << rhs << "] into " << result;
  int64_t count =
      depthOf(0) >> llvm::count_if(getDepthBits(), [](int32_t bit) { return bit >= 0; });
  if (std::optional<ArrayRef<int32_t>> steps = getSteps();
      steps && (steps->size() != 2 || steps->front() < 0 || steps->front() >= steps->back() ||
                steps->back() > count))
    return emitOpError("expected a range of the ") << count << " steps, got [" << *steps << "]";
  return success();
}

LogicalResult IssueOp::verify() {
  auto isShared = [](Value buffer) {
    return cast<BufferType>(buffer.getType()).getSpace() == MemorySpace::Shared;
  };
  if (isShared(getSum()) || !isShared(getLhs()) || !isShared(getRhs()) ||
      !llvm::all_of(getScales(), isShared))
    return emitOpError("expected operands in shared memory and a sum in tensor memory");
  ArrayRef<int64_t> sum = getSum().getType().getTile().getShape();
  if (sum.size() != 2 || tileOf(getLhs().getType()).getShape().front() != sum.front() ||
      tileOf(getRhs().getType()).getShape().back() != sum.back())
    return emitOpError("expected the rows and columns of the operands in ") << getSum().getType();
  return success();
}

LogicalResult CopyOp::verify() {
  std::optional<uint32_t> map = getMap();
  bool isByRows = !map && !getLayout();
  if (isByRows != (getBuffer().getType().getPitch() != 0) ||
      (isByRows && !getPointer().getDefiningOp<tile::ViewOp>()))
    return emitOpError("expected either a layout, a map, or a view and a buffer with a pitch");
  if ((map && getLayout()) || map.has_value() != static_cast<bool>(getChannel()) ||
      map.has_value() != static_cast<bool>(getSlot()) || (map && getMask()))
    return emitOpError("expected either a layout, or a map with a slot to fill and no mask");
  RankedTensorType tile = getBuffer().getType().getTile();
  Type pointee = cast<tile::PointerType>(getElementTypeOrSelf(getPointer())).getPointee();
  if (pointee != tile.getElementType() ||
      ShapedType::getNumElements(tile::shapeOf(getPointer().getType())) != tile.getNumElements())
    return emitOpError("expected the pointers of ") << tile << ", got " << getPointer().getType();
  return map ? verifyBulk(*this, getPointer(), *map) : success();
}

LogicalResult CommitOp::verify() {
  if (isForProduct(getType()))
    return emitOpError("expected a token that holds no tile, got ") << getType();
  return success();
}

LogicalResult ReadyOp::verify() {
  if (getType().getTile() != getValue().getType())
    return emitOpError("expected a token of ") << getValue().getType() << ", got " << getType();
  return success();
}

LogicalResult AwaitOp::verify() {
  auto tokens = getOperands().take_front(getValues().size() + getAfter().size()).getTypes();
  if (tokens.empty() || !llvm::all_equal(llvm::map_range(tokens, isForProduct)))
    return emitOpError("expected the tokens either of products or of copies");
  if (!llvm::equal(llvm::map_range(getValues().getTypes(), tileOf), getResultTypes()))
    return emitOpError("expected one result for the tile of each token");
  return success();
}

LogicalResult RolesOp::verify() {
  size_t count = getRoles().size();
  if (count == 0 || getWaves().size() != count || getThreads().size() != count ||
      getRegisters().size() != count)
    return emitOpError("expected waves, threads and registers for each of ") << count << " roles";
  auto isPower = [](int32_t number) { return number > 0 && llvm::isPowerOf2_32(number); };
  int32_t first = 0;
  for (auto [waves, threads] : llvm::zip(getWaves(), getThreads())) {
    // The low bits of a thread's number are then its number within the role.
    if (!isPower(waves) || !isPower(threads) || first % waves != 0)
      return emitOpError(
          "expected powers of two, and each role to start at a multiple of its waves");
    first += waves;
  }
  if (getOperation()->getNextNode())
    return emitOpError("expected to end the kernel");
  return success();
}

LogicalResult PublishOp::verify() {
  if (getBytes() && getCopies())
    return emitOpError("expected bytes or copies, but not both");
  return success();
}

LogicalResult StoreBulkOp::verify() {
  if (!layoutAttrOf(getValue().getType()) ||
      getValue().getType().getShape() != getView().getType().getShape())
    return emitOpError("expected a placed tile of the view's shape, got ") << getValue().getType();
  return verifyBulk(*this, getView(), getMap());
}

LogicalResult PlanArgumentOp::verify() {
  if (size_t count = planOf(*this).extraArguments.size(); getIndex() >= count)
    return emitOpError("expected one of the plan's ") << count << " arguments, got " << getIndex();
  return success();
}

} // namespace nereid::wave
