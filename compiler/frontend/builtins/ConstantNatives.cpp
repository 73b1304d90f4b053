// What the prelude's model of Python and of Triton's host API cannot say in Python.
#include "compiler/frontend/builtins/Native.h"
#include "compiler/frontend/syntax/Literals.h"
#include "dialects/tile/MathFunctions.h"

#include <cmath>

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

Object length(Call &call) {
  if (isAggregate(call[0]))
    return call.evaluator.call(call.evaluator.getAttribute(call[0], "__len__"), {});
  if (call[0].isSequence())
    return Object::ofInt(call[0].items().size());
  return Object::ofInt(
      call.evaluator.iterate(call[0], /*inAnyOrder=*/true).value_or(Objects()).size());
}

Object collect(Call &call, Kind kind, Object::Order order) {
  Object items = Object::ofItems(
      kind, call.evaluator.iterate(call[0], /*inAnyOrder=*/true).value_or(Objects()));
  items.setOrder(order);
  return items;
}

Object collect(Call &call, Kind kind) {
  return collect(call, kind, std::min(call[0].order(), Object::Order::Open));
}

Object toText(Call &call, bool quoted) {
  if (!call.evaluator.tensors() && (quoted || !call[0].is(Kind::String) || call[0].memberOf()) &&
      (!isFormatExact(call[0]) || (!quoted && call[0].is(Kind::DType))))
    return call.evaluator.failHostOnly("cannot format " + describe(call[0]) + " as Python would");
  return Object::ofString(format(call[0], quoted));
}

Object changeCase(Call &call, bool toUpper) {
  StringRef text = call.string(0);
  if (!llvm::isASCII(text))
    return call.evaluator.failHostOnly("cannot change the case of " + format(call[0]));
  return Object::ofString(toUpper ? text.upper() : text.lower());
}

Object mutableList(Call &call) {
  return call[0].is(Kind::List) ? call[0] : call.expected(0, "a list", call[0]);
}

Object append(Call &call) {
  call.evaluator.noteChange(call[0]);
  if (mutableList(call))
    call[0].mutableItems().push_back(call[1]);
  return Object::none();
}

Object refill(Call &call) {
  if (call[0].kind() != call[1].kind() || !(call[0].is(Kind::List) || call[0].is(Kind::Dict)))
    return call.expected(0, "a list or a dict", call[0]);
  call.evaluator.noteChange(call[0]);
  call.evaluator.charge(call[1].items().size());
  call[0].mutableItems() = Objects(call[1].items());
  return Object::none();
}

Object parseText(Call &call) {
  StringRef text = call.string(0).trim();
  bool isNegative = text.consume_front("-");
  if (!isNegative)
    text.consume_front("+");
  if (!llvm::isASCII(text) || (text.size() > 1 && text[0] == '0' && text.contains('_')))
    return call.evaluator.failHostOnly("cannot read the number " + format(call[0]));
  if (text.empty() || text.find_first_of("xXoObB") != StringRef::npos)
    return call.evaluator.fail(format(call[0]) + " is not a number", "ValueError");
  Number number =
      parseNumber(text.size() > 1 && llvm::all_of(text, llvm::isDigit)
                      ? text.drop_front(std::min(text.find_first_not_of('0'), text.size() - 1))
                      : text);
  if (text.equals_insensitive("inf") || text.equals_insensitive("infinity"))
    number = {Number::Kind::Float, 0, INFINITY};
  if (text.equals_insensitive("nan"))
    number = {Number::Kind::Float, 0, NAN};
  if (number.kind == Number::Kind::TooLarge)
    return call.evaluator.failHostOnly("cannot read the number " + format(call[0]));
  if (number.kind == Number::Kind::Int)
    return Object::ofInt(isNegative ? -number.integer : number.integer);
  if (number.kind == Number::Kind::Float)
    return Object::ofFloat(isNegative ? -number.real : number.real);
  return call.evaluator.fail(format(call[0]) + " is not a number", "ValueError");
}

Object toFloat(Call &call) {
  Object number = call[0].is(Kind::String) ? parseText(call) : call[0];
  return number.isNumber() ? Object::ofFloat(number.real())
                           : call.expected(0, "a compile-time number", call[0]);
}

Object toInt(Call &call) {
  if (call[0].is(Kind::Symbol))
    return call[0];
  Object number = call[0].is(Kind::String) ? parseText(call) : call[0];
  if (!number.isNumber())
    return call.expected(0, "a compile-time number", call[0]);
  if (number.isInteger())
    return Object::ofInt(number.integer());
  if (!call[0].is(Kind::String) && std::abs(number.real()) >= 0x1p127)
    return call.evaluator.fail(format(call[0]) + " is too large for an integer",
                               std::isinf(number.real()) ? "OverflowError" : "");
  if (call[0].is(Kind::String) || std::isnan(number.real()))
    return call.evaluator.fail(format(call[0]) + " is not an integer", "ValueError");
  return Object::ofInt(static_cast<WideInt>(number.real()));
}

Object hostMath(Call &call) {
  using Row = std::pair<StringRef, double (*)(double)>;
  const Row rows[] = {{"sqrt", std::sqrt}, {"exp", std::exp},        {"log", std::log},
                      {"log2", std::log2}, {"log10", std::log10},    {"log1p", std::log1p},
                      {"sin", std::sin},   {"cos", std::cos},        {"tan", std::tan},
                      {"tanh", std::tanh}, {"erf", std::erf},        {"floor", std::floor},
                      {"ceil", std::ceil}, {"round", std::nearbyint}};
  const Row *row =
      llvm::find_if(rows, [&](const Row &known) { return known.first == call.string(0); });
  if (row == std::end(rows) || !call[1].isNumber())
    return call.expected(1, "a compile-time number", call[1]);
  double result = row->second(call[1].real());
  if (!std::isfinite(result) && std::isfinite(call[1].real()))
    return call.evaluator.fail(row->first + " of " + format(call[1]) + " is not finite",
                               row->first == "exp" ? "OverflowError" : "ValueError");
  return Object::ofFloat(result);
}

Object makeRange(Call &call) {
  Objects items = call[1].isNone() ? Objects{Object::ofInt(0), call[0]} : Objects{call[0], call[1]};
  items.push_back(call[2].isNone() ? Object::ofInt(1) : call[2]);
  for (auto [index, bound] : llvm::enumerate(items)) {
    bool isScalar = bound.isTensor() && bound.dtype().isInt() && bound.tensor().size() == 1;
    if (!isScalar && !(bound.isInteger() && typeOfLiteral(bound.literal())))
      return call.expected(index, "an integer scalar", bound);
    if (isScalar && call.flag(4))
      return call.expected(index, "a compile-time integer", bound);
  }
  if (items[2].isInteger() && items[2].integer() == 0)
    return call.evaluator.fail("the step of a range cannot be zero", "ValueError");
  constexpr int64_t kMostStages = 1024;
  items.push_back(call[3].isNone()
                      ? call[3]
                      : Object::ofInt(std::clamp<int64_t>(call.integer(3), 1, kMostStages)));
  items.push_back(call[4]);
  return Object::ofItems(Kind::Range, std::move(items));
}

Object markConstexpr(Call &call) {
  Object value = call[0];
  value.isConstexpr = true;
  return value;
}

/// In a jit function Triton unwraps what `isinstance` is given. A builtin gets its constants
/// wrapped.
Object isConstexpr(Call &call) {
  Mode mode = call.evaluator.userMode();
  return Object::ofBool(mode == Mode::Host ? call[0].isConstexpr
                                           : mode == Mode::Library && !call[0].isTensor());
}

Object decorate(Call &call) {
  if (!call[0].is(Kind::Function))
    return call.expected(0, "a function", call[0]);
  Function function = call[0].function();
  StringRef name = call.string(1);
  if (name == "builtin")
    function.mode = Mode::Library;
  else if (name == "jit" && !function.native)
    function.mode = Mode::Kernel;
  function.decorations.emplace_back(name, call[2]);
  return Object::ofFunction(std::move(function));
}

Object scalarType(Call &call) {
  std::optional<ScalarType> type = parseLanguageName(call.string(0));
  type = type ? type
              : parseLanguageName(
                    "float" +
                    call.string(0).drop_front(call.string(0).starts_with("fp") ? 2 : 0).str());
  type = type ? type : parseScalarType(call.string(0));
  return type ? Object::ofDType(*type) : call.expected(0, "the name of a dtype", call[0]);
}

Object pointerType(Call &call) {
  DType pointee = call.dtype(0);
  constexpr unsigned kDeepest = 8;
  return pointee.indirection < kDeepest ? Object::ofDType(pointee.pointer())
                                        : call.expected(0, "fewer levels of pointer", call[0]);
}

Object elementType(Call &call) {
  DType type = call.dtype(0);
  if (call[0].items().empty() && !type.isPointer())
    return call.evaluator.fail(type.str() + " has no 'element_ty', since it is not a pointer",
                               "AttributeError");
  return Object::ofDType(call[0].items().empty() ? type.pointee() : type);
}

/// `pointer`, `float`, `int` or `uint`. The type of a tile is a `block`.
Object typeKind(Call &call) {
  DType type = call.dtype(0);
  if (!call[0].items().empty())
    return Object::ofString("block");
  return Object::ofString(type.isPointer()  ? "pointer"
                          : type.isFloat()  ? "float"
                          : type.isSigned() ? "int"
                                            : "uint");
}

Object shapeOf(Call &call) {
  return call[0].is(Kind::DType) ? Object::ofTuple(call[0].items())
                                 : Object::ofShape(call[0].tensor().shape());
}

Object describeTarget(Call &call) {
  const Target *target = call.evaluator.askTarget();
  if (!target)
    return call.evaluator.failHostOnly("this asks about the GPU, and no target is given");
  return Object::ofTuple(
      {Object::ofBool(target->isNvidia()), Object::ofString(std::string(target->name)),
       Object::ofInt(target->waveSize), Object::ofBool(target->has(DefaultTf32)),
       Object::ofBool(target->has(ShortFp8Sums)), Object::ofInt(target->sharedBytes)});
}

Object warn(Call &call) {
  call.evaluator.reportWarning(call.string(0));
  return Object::none();
}

constexpr NamedNative kNatives[] = {
    {"len", length},
    {"repr", [](Call &call) { return toText(call, /*quoted=*/true); }},
    {"to_str", [](Call &call) { return toText(call, /*quoted=*/false); }},
    {"to_int", toInt},
    {"to_float", toFloat},
    {"to_list", [](Call &call) { return collect(call, Kind::List); }},
    {"to_tuple", [](Call &call) { return collect(call, Kind::Tuple); }},
    {"as_set", [](Call &call) { return collect(call, Kind::List, Object::Order::Set); }},
    {"as_iterator",
     [](Call &call) { return call.evaluator.makeLazy(call[0], Object::Lazy::Iterator); }},
    {"as_view", [](Call &call) { return call.evaluator.makeLazy(call[0], Object::Lazy::View); }},
    {"in_any_order", [](Call &call) { return collect(call, Kind::List, Object::Order::Known); }},
    {"to_lower", [](Call &call) { return changeCase(call, /*toUpper=*/false); }},
    {"to_upper", [](Call &call) { return changeCase(call, /*toUpper=*/true); }},
    {"append_item", append},
    {"refill", refill},
    {"make_range", makeRange},
    {"host_math", hostMath},
    {"type_name", [](Call &call) { return Object::ofString(typeNameOf(call[0]).str()); }},
    {"is_tensor", [](Call &call) { return Object::ofBool(call[0].isTensor()); }},
    {"is_named_tuple",
     [](Call &call) {
       return Object::ofBool(call[0].instanceOf() && call[0].instanceOf()->isTuple);
     }},
    {"mark_constexpr", markConstexpr},
    // In a kernel, Triton wraps every constant.
    {"is_constexpr", isConstexpr},
    {"decorate", decorate},
    {"scalar_type", scalarType},
    {"pointer_to", pointerType},
    {"tile_type", [](Call &call) { return Object::ofDType(call.dtype(0), call.integers(1)); }},
    {"element_type", elementType},
    {"type_kind", typeKind},
    {"type_bits", [](Call &call) { return Object::ofInt(call.dtype(0).bits()); }},
    {"shape_of", shapeOf},
    {"is_libdevice",
     [](Call &call) { return Object::ofBool(!tile::libdeviceOverloads(call.string(0)).empty()); }},
    {"describe_target", describeTarget},
    {"warn", warn},
};

} // namespace

llvm::ArrayRef<NamedNative> constantNatives() { return kNatives; }

} // namespace nereid::frontend
