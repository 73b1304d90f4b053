#include "dialects/wave/Wave.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include <dialects/wave/Dialect.cpp.inc>
#define GET_ATTRDEF_CLASSES
#include <dialects/wave/Attrs.cpp.inc>
#define GET_TYPEDEF_CLASSES
#include <dialects/wave/Types.cpp.inc>
#define GET_OP_CLASSES
#include <dialects/wave/Ops.cpp.inc>

using namespace mlir;

namespace nereid::wave {
namespace {

ParseResult parseList(AsmParser &parser, SmallVectorImpl<uint32_t> &list) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parser.parseInteger(list.emplace_back()); });
}

ParseResult parseNamedList(AsmParser &parser, StringRef name, SmallVectorImpl<uint32_t> &list) {
  return failure(parser.parseKeyword(name) || parser.parseEqual() || parseList(parser, list));
}

void printList(AsmPrinter &printer, ArrayRef<uint32_t> list) {
  printer << '[';
  llvm::interleaveComma(list, printer);
  printer << ']';
}

LogicalResult verifyPlaced(Operation *op, RankedTensorType placed, RankedTensorType other) {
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

} // namespace

void WaveDialect::initialize() {
  addAttributes<LayoutAttr>();
  addTypes<SharedType, ChannelType>();
  addOperations<
#define GET_OP_LIST
#include <dialects/wave/Ops.cpp.inc>
      >();
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SmallVector<uint32_t> lanes, waves;
  if (parser.parseLess() || parseNamedList(parser, "lanes", lanes) || parser.parseComma() ||
      parseNamedList(parser, "waves", waves) || parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(parser.getContext(), ArrayRef(lanes), ArrayRef(waves));
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << "<lanes = ";
  printList(printer, getLanes());
  printer << ", waves = ";
  printList(printer, getWaves());
  printer << '>';
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<uint32_t> lanes, ArrayRef<uint32_t> waves) {
  uint32_t seen = 0;
  for (uint32_t entry : llvm::concat<const uint32_t>(lanes, waves)) {
    if (llvm::popcount(entry) > 1 || (seen & entry) != 0)
      return emitError() << "expected distinct powers of two or 0, got " << entry;
    seen |= entry;
  }
  return success();
}

Type SharedType::parse(AsmParser &parser) {
  RankedTensorType tile;
  SmallVector<uint32_t> offsets;
  if (parser.parseLess() || parser.parseType(tile) || parser.parseComma() ||
      parseList(parser, offsets) || parser.parseGreater())
    return {};
  return parser.getChecked<SharedType>(parser.getContext(), tile, ArrayRef(offsets));
}

void SharedType::print(AsmPrinter &printer) const {
  printer << '<' << getTile() << ", ";
  printList(printer, getOffsets());
  printer << '>';
}

LogicalResult SharedType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RankedTensorType tile, ArrayRef<uint32_t> offsets) {
  // Distinct leading bits make the map one to one.
  uint64_t leading = 0;
  for (uint32_t offset : offsets)
    leading |= llvm::bit_floor(offset);
  uint64_t count = tile.getNumElements();
  if (offsets.size() != llvm::Log2_64(count) || leading != count - 1)
    return emitError() << "expected one offset for each index bit, each with its own leading bit";
  return success();
}

LogicalResult ConvertOp::verify() { return verifyPlaced(*this, getType(), getSource().getType()); }

LogicalResult WriteOp::verify() {
  return verifyPlaced(*this, getValue().getType(), getBuffer().getType().getTile());
}

LogicalResult ReadOp::verify() {
  return verifyPlaced(*this, getType(), getBuffer().getType().getTile());
}

LogicalResult PutOp::verify() {
  if (getMaps().size() != getViews().size())
    return emitOpError("expected ") << getViews().size() << " maps, got " << getMaps().size();
  return success();
}

LayoutAttr layoutAttrOf(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? dyn_cast_or_null<LayoutAttr>(tile.getEncoding()) : LayoutAttr();
}

RankedTensorType tileOf(Type type) {
  auto shared = dyn_cast<SharedType>(type);
  return shared ? shared.getTile() : cast<RankedTensorType>(type);
}

AllocOp allocationOf(Value shared) {
  Operation *op = shared.getDefiningOp();
  while (isa<SlotOp, ReinterpretOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return cast<AllocOp>(op);
}

} // namespace nereid::wave
