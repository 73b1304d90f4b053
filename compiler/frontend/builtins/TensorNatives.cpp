// The builtins that map to one operation of the tensor builder.
#include "compiler/frontend/builtins/Native.h"
#include "compiler/frontend/builtins/TransformNatives.h"

using llvm::StringRef;
using llvm::Twine;

namespace nereid::frontend {
namespace {

using Tensors = TensorBuilder::Tensors;

Object tupleOf(llvm::ArrayRef<Tensor> tensors) {
  return Object::ofTuple({tensors.begin(), tensors.end()});
}

template <class Op>
Object gridValue(Call &call) {
  int64_t axis = call.integer(0);
  if (axis < 0 || axis > 2)
    return call.expected(0, "0, 1 or 2", call[0]);
  return call.builder().make<Op>(ScalarType::I32, call.builder().ir().getI32Type(),
                                 static_cast<uint32_t>(axis));
}

Object arange(Call &call) {
  int64_t start = call.integer(0);
  int64_t end = call.integer(1);
  if (start < 0 || end > INT32_MAX || end <= start || !llvm::isPowerOf2_64(end - start))
    return call.evaluator.fail("the length of 'arange' must be a power of two, and its values "
                               "non-negative int32, but it runs from " +
                               Twine(start) + " to " + Twine(end));
  Tensor steps = call.builder().iota(end - start);
  return start == 0 ? steps : call.builder().binary(Operator::Add, steps, Literal::ofInt(start));
}

Object full(Call &call) {
  TensorBuilder &builder = call.builder();
  Shape shape = call.integers(0);
  Operand value = call.operand(1);
  DType type = call.dtype(2);
  if (value.tensor.size() != 1)
    return call.expected(1, "a scalar", call[1]);
  return builder.broadcastTo(value.literal ? builder.constant(*value.literal, type)
                                           : builder.cast(builder.reshape(value.tensor, {}), type),
                             shape);
}

Object cast(Call &call) {
  Tensor source = call.tensor(0);
  DType type = call.dtype(1);
  bool towardZero = call.choice(2, {"rtne", "rtz"}) == 1;
  if (call.flag(3))
    return call.builder().bitcast(source, type);
  return call.builder().cast(source, type, towardZero && type.bits() < source.type.bits());
}

Object broadcast(Call &call) {
  Tensors pair{call.tensor(0), call.tensor(1)};
  call.builder().broadcast({&pair[0], &pair[1]});
  return tupleOf(pair);
}

Object permute(Call &call) {
  Tensor source = call.tensor(0);
  llvm::SmallVector<int32_t> order;
  for (int64_t dimension : call.integers(1))
    order.push_back(static_cast<int32_t>(std::clamp<int64_t>(dimension, INT32_MIN, INT32_MAX)));
  return call.builder().permute(source, order);
}

Object split(Call &call) {
  auto [lhs, rhs] = call.builder().split(call.tensor(0));
  return tupleOf({lhs, rhs});
}

Object join(Call &call) {
  Tensor lhs = call.tensor(0);
  return call.builder().join(lhs, call.tensor(1));
}

Object gather(Call &call) {
  Tensors operands{call.tensor(0), call.tensor(1)};
  unsigned axis = call.axis(2, operands[0].rank());
  return call.failed() ? Object() : call.builder().gather(operands[0], operands[1], axis);
}

template <tile::HintKind Promise>
Object hint(Call &call) {
  if (call[0].isNumber())
    return call[0];
  return call.builder().hint(call.tensor(0), Promise, call.integers(1));
}

template <bool IsMax>
Object extremum(Call &call) {
  if (call.evaluator.follows(9)) {
    Tensors pair = call.builder().unifyAll({call.operand(0), call.operand(1)}, false);
    return call.builder().cast(call.builder().extremum(IsMax, pair[0], pair[1], call.flag(2)),
                               pair[0].type);
  }
  Tensor lhs = call.tensor(0);
  return call.builder().extremum(IsMax, lhs, call.tensor(1), call.flag(2));
}

/// The second argument, for the function that the first names.
llvm::SmallVector<Operand, 3> listedOperands(Call &call) {
  llvm::SmallVector<Operand, 3> operands;
  for (const Object &value : call[1].items()) {
    if (value.isTensor() || value.isNumber())
      operands.push_back(value.operand());
    else
      call.evaluator.fail("'" + call.string(0) + "' expects a tensor or a number, but got " +
                          describe(value));
  }
  return operands;
}

Object unify(Call &call) {
  return tupleOf(call.builder().unifyAll(listedOperands(call), call.flag(2)));
}

Object math(Call &call) {
  return call.builder().math(call.string(0), listedOperands(call), call.flag(2));
}

Object dot(Call &call) {
  Tensors operands{call.tensor(0), call.tensor(1), call.optionalTensor(2)};
  return call.builder().dot(operands[0], operands[1], operands[2],
                            call.flag(3) ? tile::Precision::Tf32 : tile::Precision::Ieee);
}

Object dotScaled(Call &call) {
  Tensors operands{call.tensor(0), call.tensor(1), call.optionalTensor(2), call.tensor(3),
                   call.tensor(4)};
  return call.builder().dot(operands[0], operands[1], operands[2], tile::Precision::Ieee,
                            llvm::ArrayRef(operands).take_back(2));
}

template <bool IsScan>
Object combine(Call &call) {
  Tensors inputs = call.tensorsOf(0, call[0]);
  if (inputs.empty())
    return call.expected(0, "at least one tile", call[0]);
  unsigned axis = call.axis(1, inputs[0].rank());
  auto combiner = [&](llvm::ArrayRef<Tensor> scalars) {
    Arguments arguments;
    llvm::append_range(arguments.positional, scalars);
    Object result = call.evaluator.call(call[2], std::move(arguments));
    if (result.isNone())
      call.evaluator.fail("the combining function returns nothing");
    return call.tensorsOf(2, result);
  };
  Tensors results = IsScan ? call.builder().scan(inputs, axis, call.flag(3), combiner)
                           : call.builder().reduce(inputs, axis, combiner);
  return call[0].isSequence() || results.empty() ? tupleOf(results) : results[0];
}

Object mapElementwise(Call &call) {
  Tensors inputs = call.tensorsOf(1, call[1]);
  if (inputs.empty())
    return call.expected(1, "at least one tensor", call[1]);
  bool isSingle = false;
  Tensors results = call.builder().map(inputs, [&](llvm::ArrayRef<Tensor> scalars) {
    Arguments arguments;
    llvm::append_range(arguments.positional, scalars);
    Object result = call.evaluator.call(call[0], std::move(arguments));
    if (result.isNone())
      call.evaluator.fail("the function of 'map_elementwise' returns nothing");
    isSingle = !result.isSequence();
    return call.tensorsOf(0, result);
  });
  return isSingle && !results.empty() ? results[0] : tupleOf(results);
}

tile::CacheHint cacheHint(Call &call, size_t modifierIndex) {
  using enum tile::CacheHint;
  constexpr tile::CacheHint kModifiers[] = {Normal,   Normal,       Normal,   BypassL1,
                                            BypassL1, WriteThrough, Streaming};
  constexpr tile::CacheHint kPolicies[] = {Normal, Normal, EvictFirst, EvictLast};
  // Triton 3.9 also takes them without the dot.
  constexpr StringRef kBare[] = {"none", "ca", "wb", "cg", "cv", "wt", "cs"};
  size_t index = llvm::find(kBare, format(call[modifierIndex], false)) - kBare;
  if (index == std::size(kBare))
    index = call.choice(modifierIndex, {"", ".ca", ".wb", ".cg", ".cv", ".wt", ".cs"});
  tile::CacheHint modifier = kModifiers[index];
  tile::CacheHint policy =
      kPolicies[call.choice(modifierIndex + 1, {"", "evict_normal", "evict_first", "evict_last"})];
  return modifier != Normal ? modifier : policy;
}

Object load(Call &call) {
  Tensors operands{call.tensor(0), call.optionalTensor(1), call.optionalTensor(2)};
  bool isVolatile = call.flag(5) || (!call[3].isNone() && call.string(3).ends_with("cv"));
  return call.builder().load(operands[0], operands[1], operands[2], cacheHint(call, 3), isVolatile);
}

Object store(Call &call) {
  Tensors operands{call.tensor(0), call.tensor(1), call.optionalTensor(2)};
  call.builder().store(operands[0], operands[1], operands[2], cacheHint(call, 3));
  return Object::none();
}

tile::Scope scopeOf(Call &call, size_t index) {
  constexpr tile::Scope kScopes[] = {tile::Scope::Device, tile::Scope::Program,
                                     tile::Scope::System};
  return kScopes[call.choice(index, {"gpu", "cta", "sys"})];
}

AtomicOptions atomicOptions(Call &call) {
  using enum tile::Ordering;
  constexpr tile::Ordering kOrderings[] = {AcqRel, Acquire, Release, Relaxed};
  return {kOrderings[call.choice(3, {"acq_rel", "acquire", "release", "relaxed"})],
          scopeOf(call, 4)};
}

template <tile::AtomicKind Update>
Object atomic(Call &call) {
  Tensors operands{call.tensor(0), call.tensor(1), call.optionalTensor(2)};
  return call.builder().atomic(Update, operands[0], operands[1], operands[2], atomicOptions(call));
}

Object atomicLoad(Call &call) {
  TensorBuilder &builder = call.builder();
  Tensors operands{call.tensor(0), call.optionalTensor(1)};
  bool isRelaxed = call.choice(2, {"acquire", "relaxed"}) == 1;
  Tensor found = builder.atomic(
      tile::AtomicKind::Load, operands[0], builder.zero(ScalarType::I8, {}), operands[1],
      {isRelaxed ? tile::Ordering::Relaxed : tile::Ordering::Acquire, scopeOf(call, 3)});
  return found ? builder.cast(found, operands[0].type.pointee()) : found;
}

Object atomicStore(Call &call) {
  Tensors operands{call.tensor(0), call.tensor(1), call.optionalTensor(2)};
  bool isRelaxed = call.choice(3, {"release", "relaxed"}) == 1;
  call.builder().atomic(
      tile::AtomicKind::Store, operands[0], operands[1], operands[2],
      {isRelaxed ? tile::Ordering::Relaxed : tile::Ordering::Release, scopeOf(call, 4)});
  return Object::none();
}

Object compareSwap(Call &call) {
  Tensors operands{call.tensor(0), call.tensor(1), call.tensor(2)};
  return call.builder().compareSwap(operands[0], operands[1], operands[2], atomicOptions(call));
}

/// An op with no operands and no results.
template <class Op>
Object statement(Call &call) {
  call.builder().create<Op>();
  return Object::none();
}

Object print(Call &call) {
  Tensor value = call.optionalTensor(1);
  if (value.type.isPointer())
    value = call.builder().cast(value, ScalarType::U64);
  call.builder().create<tile::PrintOp>(call.string(0), value.value,
                                       value.type.isInt() && !value.type.isSigned(), call.flag(2));
  return Object::none();
}

Object check(Call &call) {
  Tensor condition = call.builder().cast(call.tensor(0), ScalarType::Bool);
  call.builder().create<tile::AssertOp>(condition.value, call.string(1));
  return Object::none();
}

Object assumeExclusive(Call &call) {
  Tensor pointer = call.tensor(0);
  if (call.failed())
    return {};
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(pointer.value);
  auto kernel = argument
                    ? llvm::dyn_cast_or_null<tile::KernelOp>(argument.getOwner()->getParentOp())
                    : nullptr;
  if (!kernel || !pointer.type.isPointer())
    return call.expected(0, "a pointer just as the kernel was given it", call[0]);
  if (call.builder().ir().getInsertionBlock() != kernel.getBody())
    return call.evaluator.fail("'assume_exclusive' holds for the whole launch, so it cannot be "
                               "under a run-time condition or loop");
  llvm::SmallVector<int32_t> numbers{static_cast<int32_t>(argument.getArgNumber())};
  if (auto earlier = kernel->getAttrOfType<mlir::DenseI32ArrayAttr>(tile::kExclusiveAttr))
    llvm::append_range(numbers, earlier.asArrayRef());
  kernel->setAttr(tile::kExclusiveAttr, call.builder().ir().getDenseI32ArrayAttr(numbers));
  return Object::none();
}

Object assumeReference(Call &call) {
  Tensor maximum = call.tensor(0);
  if (call.failed())
    return {};
  mlir::Operation *op = maximum.value.getDefiningOp();
  if (!llvm::isa_and_nonnull<mlir::arith::MaxNumFOp, mlir::arith::MaximumFOp>(op))
    return call.expected(0, "the result of 'tl.maximum' on floats", call[0]);
  op->setAttr(tile::kReferenceAttr, call.builder().ir().getUnitAttr());
  return Object::none();
}

/// AMD's mnemonics begin with their unit and an underscore, which no PTX instruction does.
std::optional<Vendor> vendorOfAssembly(StringRef text) {
  std::optional<Vendor> vendor;
  for (StringRef line : llvm::split(text, '\n')) {
    line = line.ltrim();
    for (StringRef unit : {"v_", "s_", "ds_", "buffer_", "global_", "flat_"})
      if (line.starts_with(unit))
        return Vendor::Amd;
    if (!line.starts_with(";") && !line.starts_with("//") && line.contains(';'))
      vendor = Vendor::Nvidia;
  }
  return vendor;
}

Object inlineAssembly(Call &call) {
  TensorBuilder &builder = call.builder();
  if (std::optional<Vendor> vendor = vendorOfAssembly(call.string(0));
      vendor && vendor != builder.target().vendor)
    return call.evaluator.fail(Twine("this inline assembly is ") +
                               (vendor == Vendor::Amd ? "AMDGCN" : "PTX") + ", which " +
                               StringRef(builder.target().name) + " cannot run");
  call.evaluator.reportWarning("inline assembly ties the kernel to one vendor");
  Tensors inputs = call.tensorsOf(2, call[2]);
  builder.broadcast(llvm::to_vector(llvm::make_pointer_range(inputs)));
  llvm::ArrayRef<Object> dtypes = call[3].isSequence() ? call[3].items() : call[3];
  llvm::SmallVector<mlir::Type> types;
  for (const Object &type : dtypes) {
    if (!type.is(Object::Kind::DType))
      return call.expected(3, "a dtype", type);
    types.push_back(builder.typeOf(type.dtype(), inputs.empty() ? ShapeRef() : inputs[0].shape()));
  }
  constexpr int64_t kLargestPack = 64;
  int64_t pack = call.integer(5);
  if (pack < 1 || pack > kLargestPack)
    return call.expected(5, "a count from 1 to " + Twine(kLargestPack), call[5]);
  auto op = builder.create<tile::InlineAsmOp>(
      types, llvm::map_to_vector(inputs, [](Tensor t) { return t.value; }), call.string(0),
      call.string(1), static_cast<uint32_t>(pack), call.flag(4));
  if (!op)
    return {};
  Tensors outputs;
  for (auto [value, type] : llvm::zip(op.getResults(), dtypes))
    outputs.push_back({value, type.dtype()});
  return call[3].isSequence() ? tupleOf(outputs) : outputs[0];
}

constexpr NamedNative kNatives[] = {
    {"program_id", gridValue<tile::ProgramIdOp>},
    {"num_programs", gridValue<tile::NumProgramsOp>},
    {"arange", arange},
    {"full", full},
    {"to_tensor", [](Call &call) -> Object { return call.tensor(0); }},
    {"cast", cast},
    {"broadcast", broadcast},
    {"broadcast_to",
     [](Call &call) -> Object {
       return call.builder().broadcastTo(call.tensor(0), call.integers(1));
     }},
    {"reshape",
     [](Call &call) -> Object { return call.builder().reshape(call.tensor(0), call.integers(1)); }},
    {"permute", permute},
    {"join", join},
    {"split", split},
    {"gather", gather},
    {"multiple_of", hint<tile::HintKind::MultipleOf>},
    {"max_contiguous", hint<tile::HintKind::Contiguous>},
    {"max_constancy", hint<tile::HintKind::Constant>},
    {"where",
     [](Call &call) -> Object {
       return call.builder().select(call.tensor(0), call.operand(1), call.operand(2));
     }},
    {"maximum", extremum<true>},
    {"minimum", extremum<false>},
    {"device_math", math},
    {"unify", unify},
    {"_map_elementwise", mapElementwise},
    {"_dot", dot},
    {"_dot_scaled", dotScaled},
    {"_reduce", combine<false>},
    {"associative_scan", combine<true>},
    {"_load", load},
    {"_store", store},
    {"atomic_add", atomic<tile::AtomicKind::Add>},
    {"atomic_max", atomic<tile::AtomicKind::Max>},
    {"atomic_min", atomic<tile::AtomicKind::Min>},
    {"atomic_and", atomic<tile::AtomicKind::And>},
    {"atomic_or", atomic<tile::AtomicKind::Or>},
    {"atomic_xor", atomic<tile::AtomicKind::Xor>},
    {"atomic_xchg", atomic<tile::AtomicKind::Exchange>},
    {"atomic_cas", compareSwap},
    {"atomic_load", atomicLoad},
    {"atomic_store", atomicStore},
    {"_clock",
     [](Call &call) -> Object {
       return call.builder().make<tile::ClockOp>(ScalarType::U64, call.builder().ir().getI64Type());
     }},
    {"num_warps", [](Call &call) { return Object::ofInt(call.evaluator.numWarps); }},
    {"debug_barrier", statement<tile::BarrierOp>},
    {"gdc_wait", statement<tile::AwaitLaunchOp>},
    {"gdc_launch_dependents", statement<tile::AdmitLaunchOp>},
    {"_device_print", print},
    {"_device_assert", check},
    {"inline_asm_elementwise", inlineAssembly},
    {"gradient", gradientNative},
    {"load_gradients", loadGradientsNative},
    {"bounds", boundsNative},
    {"is_boundable", boundableNative},
    {"depends_on", dependsNative},
    {"assert_pointwise", pointwiseNative},
    {"assume_exclusive", assumeExclusive},
    {"assume_reference", assumeReference},
    {"assert_about", assertAboutNative},

};

} // namespace

llvm::ArrayRef<NamedNative> tensorNatives() { return kNatives; }

} // namespace nereid::frontend
