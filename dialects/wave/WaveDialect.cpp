// The attributes and types of the wave dialect, and their text.
#include "dialects/wave/Wave.h"

#include "runtime/LaunchPlan.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

namespace nereid {
// NOLINTNEXTLINE(readability-identifier-naming): LLVM's hashing looks for this name.
static llvm::hash_code hash_value(const LaunchPlan &plan) {
  return llvm::hash_combine(plan.steps.size(), plan.guards.size(), plan.tensorMaps.size());
}
} // namespace nereid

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

template <std::integral Number>
ParseResult parse(AsmParser &parser, Number &number) {
  return parser.parseInteger(number);
}
ParseResult parse(AsmParser &parser, PlanStep &step);
ParseResult parse(AsmParser &parser, PlanGuard &guard);
ParseResult parse(AsmParser &parser, TensorMapPlan &map);

void print(AsmPrinter &printer, uint64_t number) { printer << number; }
void print(AsmPrinter &printer, const PlanStep &step);
void print(AsmPrinter &printer, const PlanGuard &guard);
void print(AsmPrinter &printer, const TensorMapPlan &map);

template <class List>
ParseResult parseList(AsmParser &parser, List &list) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parse(parser, list.emplace_back()); });
}

template <class List>
ParseResult parseNamedList(AsmParser &parser, StringRef name, List &list) {
  return failure(parser.parseKeyword(name) || parser.parseEqual() || parseList(parser, list));
}

template <class List>
void printList(AsmPrinter &printer, StringRef prefix, const List &list) {
  printer << prefix << '[';
  llvm::interleaveComma(list, printer, [&](const auto &item) { print(printer, item); });
  printer << ']';
}

constexpr StringLiteral kStepNames[] = {"constant", "argument", "grid",  "units", "add",
                                        "sub",      "mul",      "div",   "rem",   "min",
                                        "max",      "at_most",  "queue", "merged"};
static_assert(std::size(kStepNames) == static_cast<size_t>(PlanStep::Op::Merged) + 1);
constexpr StringLiteral kSpaceNames[] = {"shared", "tensor"};
constexpr StringLiteral kFormatNames[] = {"bits", "float", "bfloat"};

template <class Enum>
ParseResult parseName(AsmParser &parser, ArrayRef<StringLiteral> names, Enum &value) {
  StringRef word;
  if (parser.parseKeyword(&word))
    return failure();
  if (!llvm::is_contained(names, word))
    return parser.emitError(parser.getCurrentLocation(), "unknown name '") << word << "'";
  value = static_cast<Enum>(llvm::find(names, word) - names.begin());
  return success();
}

ParseResult parse(AsmParser &parser, PlanStep &step) {
  return failure(parseName(parser, kStepNames, step.op) || parser.parseInteger(step.lhs) ||
                 (!step.isLeaf() && parser.parseInteger(step.rhs)));
}

void print(AsmPrinter &printer, const PlanStep &step) {
  printer << kStepNames[static_cast<size_t>(step.op)] << ' ' << step.lhs;
  if (!step.isLeaf())
    printer << ' ' << step.rhs;
}

ParseResult parse(AsmParser &parser, PlanGuard &guard) {
  return failure(parser.parseInteger(guard.step) || parser.parseString(&guard.requirement));
}

void print(AsmPrinter &printer, const PlanGuard &guard) {
  printer << guard.step << ' ';
  printer.printString(guard.requirement);
}

ParseResult parse(AsmParser &parser, TensorMapPlan &map) {
  return failure(
      parseName(parser, kFormatNames, map.format) || parser.parseInteger(map.elementBytes) ||
      parser.parseKeyword("at") || parser.parseInteger(map.baseArgument) ||
      parser.parseKeyword("swizzle") || parser.parseInteger(map.swizzleBytes) ||
      parseNamedList(parser, "extents", map.extents) || parseNamedList(parser, "box", map.box) ||
      parseNamedList(parser, "strides", map.strideSteps));
}

void print(AsmPrinter &printer, const TensorMapPlan &map) {
  printer << kFormatNames[static_cast<size_t>(map.format)] << ' ' << map.elementBytes << " at "
          << map.baseArgument << " swizzle " << map.swizzleBytes;
  printList(printer, " extents = ", map.extents);
  printList(printer, " box = ", map.box);
  printList(printer, " strides = ", map.strideSteps);
}

} // namespace

void WaveDialect::initialize() {
  addAttributes<LayoutAttr, PlanAttr, ResourcesAttr>();
  addTypes<BufferType, TokenType, ChannelType>();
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
  printList(printer, "<lanes = ", getLanes());
  printList(printer, ", waves = ", getWaves());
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

Attribute PlanAttr::parse(AsmParser &parser, Type) {
  LaunchPlan plan;
  if (parser.parseLess() || parseNamedList(parser, "steps", plan.steps) || parser.parseComma() ||
      parseNamedList(parser, "guards", plan.guards) || parser.parseComma() ||
      parseNamedList(parser, "maps", plan.tensorMaps) || parser.parseComma() ||
      parseNamedList(parser, "arguments", plan.extraArguments) || parser.parseComma() ||
      parseNamedList(parser, "grid", plan.grid) || parser.parseGreater())
    return {};
  return parser.getChecked<PlanAttr>(parser.getContext(), plan);
}

void PlanAttr::print(AsmPrinter &printer) const {
  printList(printer, "<steps = ", getPlan().steps);
  printList(printer, ", guards = ", getPlan().guards);
  printList(printer, ", maps = ", getPlan().tensorMaps);
  printList(printer, ", arguments = ", getPlan().extraArguments);
  printList(printer, ", grid = ", getPlan().grid);
  printer << '>';
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the declaration is generated.
LogicalResult PlanAttr::verify(function_ref<InFlightDiagnostic()> emitError, LaunchPlan plan) {
  if (!isWellFormed(plan))
    return emitError() << "expected a plan that names only earlier steps, with whole tensor maps";
  return success();
}

BufferType BufferType::inShared(Type data, ArrayRef<uint32_t> offsets, uint32_t pitch) {
  auto tile = dyn_cast<RankedTensorType>(data);
  return get(data.getContext(), MemorySpace::Shared,
             tile ? tile.dropEncoding() : RankedTensorType::get(1, data), offsets, pitch);
}

unsigned BufferType::bytes() const {
  unsigned count = getTile().getNumElements();
  for (uint32_t offset : getOffsets())
    count = std::max(count, 2 * llvm::bit_floor(offset));
  if (getPitch() != 0)
    count = count / llvm::bit_floor(getPitch()) * getPitch();
  return count * tile::elementBytes(getTile());
}

Type BufferType::parse(AsmParser &parser) {
  RankedTensorType tile;
  SmallVector<uint32_t> offsets;
  uint32_t pitch = 0;
  MemorySpace space{};
  if (parser.parseLess() || parseName(parser, kSpaceNames, space) || parser.parseComma() ||
      parser.parseType(tile) || parser.parseComma() || parseList(parser, offsets) ||
      (succeeded(parser.parseOptionalKeyword("pitch")) && parser.parseInteger(pitch)) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<BufferType>(parser.getContext(), space, tile, ArrayRef(offsets), pitch);
}

void BufferType::print(AsmPrinter &printer) const {
  printer << '<' << kSpaceNames[static_cast<size_t>(getSpace())] << ", " << getTile();
  printList(printer, ", ", getOffsets());
  if (getPitch() != 0)
    printer << " pitch " << getPitch();
  printer << '>';
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError, MemorySpace space,
                                 RankedTensorType tile, ArrayRef<uint32_t> offsets,
                                 uint32_t pitch) {
  if (space == MemorySpace::Tensor)
    return offsets.empty() ? success() : emitError() << "expected no offsets in tensor memory";
  // Distinct leading bits make the map one to one. A bit that none has leaves gaps.
  uint64_t leading = 0;
  for (uint32_t offset : offsets)
    leading |= llvm::bit_floor(offset);
  uint64_t count = tile.getNumElements();
  if (offsets.size() != llvm::Log2_64(count) || llvm::popcount(leading) != offsets.size())
    return emitError() << "expected one offset for each index bit, each with its own leading bit";
  if (llvm::bit_floor(pitch) > count)
    return emitError() << "expected a pitch below " << 2 * count << ", got " << pitch;
  return success();
}

LayoutAttr layoutAttrOf(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? dyn_cast_or_null<LayoutAttr>(tile.getEncoding()) : LayoutAttr();
}

RankedTensorType tileOf(Type type) {
  if (auto buffer = dyn_cast<BufferType>(type))
    return buffer.getTile();
  auto token = dyn_cast<TokenType>(type);
  return token ? token.getTile() : cast<RankedTensorType>(type);
}

AllocOp allocationOf(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer.getDefiningOp<AllocOp>();
}

SmallVector<Operation *> accessorsOf(Value value) {
  SmallVector<Operation *> accessors, users(value.getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    if (isa<ViewLikeOpInterface>(user))
      llvm::append_range(users, user->getUsers());
    else
      accessors.push_back(user);
  }
  return accessors;
}

const LaunchPlan &planOf(Operation *op) {
  while (op->getParentOp() && !isa<tile::KernelOp>(op))
    op = op->getParentOp();
  auto plan = op->getAttrOfType<PlanAttr>(kPlanAttr);
  return (plan ? plan : PlanAttr::get(op->getContext(), LaunchPlan())).getPlan();
}

ResourcesAttr resourcesOf(tile::KernelOp kernel) {
  return kernel->getAttrOfType<ResourcesAttr>(kResourcesAttr);
}

unsigned wavesOf(tile::KernelOp kernel) {
  for (RolesOp roles : kernel.getOps<RolesOp>())
    return llvm::sum_of(roles.getWaves());
  return resourcesOf(kernel).getWaves();
}

} // namespace nereid::wave
