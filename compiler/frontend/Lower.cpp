#include "compiler/frontend/Lower.h"

#include "compiler/frontend/Entry.h"

#include <mlir/Bytecode/BytecodeWriter.h>

using namespace mlir;

namespace nereid::frontend {
namespace {

using Kind = SignatureEntry::Kind;

/// Turns a signature into the kernel's block arguments and the values of its parameters.
class KernelInterface {
public:
  KernelInterface(Evaluator &evaluator, Module &module, Block &body)
      : evaluator(evaluator), builder(*evaluator.tensors()), module(module), body(body) {}

  Objects bind(const Function &kernel, const Signature &signature) {
    ArrayRef<Parameter> parameters = kernel.definition->parameters;
    auto countMismatch = [&] {
      return "'" + kernel.definition->name.str() + "' has " + std::to_string(parameters.size()) +
             " parameters, but the signature has " + std::to_string(signature.entries.size()) +
             " entries";
    };
    if (signature.entries.size() > parameters.size())
      evaluator.fail(countMismatch());
    Objects values;
    for (auto [index, parameter] : llvm::enumerate(parameters)) {
      evaluator.setSite(*kernel.module, parameter.position);
      if (index < signature.entries.size())
        values.push_back(bindParameter(parameter, signature.entries[index]));
      else if (kernel.defaults[index])
        values.push_back(evaluator.freeze(kernel.defaults[index]));
      else
        evaluator.fail(countMismatch() + ", and '" + parameter.name + "' has no default");
    }
    evaluator.setSite(*kernel.module, kernel.definition->position);
    return values;
  }

  std::vector<KernelArgument> arguments;
  SmallVector<int32_t> likelyDivisors; ///< As far as any is known.

private:
  Object bindParameter(const Parameter &parameter, const SignatureEntry &entry) {
    if (parameter.isConstexpr && !entry.isConstant())
      return evaluator.fail("'" + parameter.name +
                            "' is a constexpr, so the signature must give its value, not '" +
                            entry.str() + "'");
    return valueOfEntry(evaluator, module, entry, parameter.name.str(),
                        [&](const SignatureEntry &part, const std::string &path) -> Object {
                          if (part.kind == Kind::One)
                            return builder.constant(Literal::ofInt(1), part.type);
                          return part.kind == Kind::Descriptor ? addDescriptor(part, path)
                                                               : add(part, path);
                        });
  }

  Object add(const SignatureEntry &entry, const std::string &name) {
    if (!llvm::isPowerOf2_32(entry.divisor) || entry.divisor > INT32_MAX)
      return evaluator.fail("the divisor of '" + name + "' must be a power of two");
    DType type(entry.type, entry.kind == Kind::Pointer ? 1 : 0);
    builder.noteUse(type);
    arguments.push_back({name, entry.type, type.isPointer(), entry.divisor});
    return Tensor{body.addArgument(builder.typeOf(type), evaluator.currentLocation()), type};
  }

  Object addDescriptor(const SignatureEntry &entry, const std::string &name) {
    constexpr uint32_t kAlignment = 16;
    Object base = add(SignatureEntry::pointer(entry.type, kAlignment), name);
    Objects extents;
    Objects strides;
    for (size_t d = 0; d < entry.shape.size(); ++d)
      extents.push_back(
          add(SignatureEntry::scalar(ScalarType::I32), name + ".shape." + std::to_string(d)));
    // Rows nearly always end where the next could begin.
    likelyDivisors.resize(arguments.size(), 1);
    likelyDivisors.back() = static_cast<int32_t>(kAlignment / sizeOf(entry.type));
    for (size_t d = 0; d + 1 < entry.shape.size(); ++d)
      strides.push_back(
          add(SignatureEntry::scalar(ScalarType::I64, kAlignment / sizeOf(entry.type)),
              name + ".strides." + std::to_string(d)));
    strides.push_back(Object::ofInt(1));
    return evaluator.call(
        evaluator.prelude("triton.language", "make_tensor_descriptor"),
        {{base, Object::ofTuple(extents), Object::ofTuple(strides), Object::ofShape(entry.shape)}});
  }

  Evaluator &evaluator;
  TensorBuilder &builder;
  Module &module;
  Block &body;
};

} // namespace

Result<Lowered> lower(MLIRContext &context, const SourceModule &module, std::string_view kernel,
                      const Signature &signature, const Target &target, unsigned numWarps) {
  context.loadDialect<tile::TileDialect>();
  Module &main = module.program().main();
  Evaluator evaluator(module.program(), &target);
  evaluator.numWarps = numWarps;
  Object found = findJitFunction(evaluator, main, kernel);
  if (found && found.function().module->isPrelude())
    evaluator.fail("'" + Twine(kernel) + "' is a builtin, not a kernel");
  if (evaluator.hasFailed())
    return evaluator.takeFailure().render();
  const Function &function = found.function();

  TensorBuilder builder(context, target, evaluator);
  evaluator.setBuilder(&builder);
  evaluator.setSite(*function.module, function.definition->position);
  Lowered lowered{ModuleOp::create(evaluator.currentLocation())};
  builder.ir().setInsertionPointToEnd(lowered.module->getBody());
  auto op = builder.create<tile::KernelOp>(StringRef(kernel), ArrayRef<int32_t>());
  KernelInterface interface(evaluator, main, *builder.ir().createBlock(&op.getBodyRegion()));

  Objects values = interface.bind(function, signature);
  if (!evaluator.hasFailed())
    if (Object result = evaluator.invoke(function, values); result && !result.isNone())
      evaluator.reportWarning("a kernel's return value is dropped");
  if (evaluator.hasFailed())
    return evaluator.takeFailure().render();

  op.setDivisors(llvm::map_to_vector(interface.arguments, [](const KernelArgument &argument) {
    return static_cast<int32_t>(argument.divisor);
  }));
  if (SmallVector<int32_t> &likely = interface.likelyDivisors; !likely.empty()) {
    likely.resize(interface.arguments.size(), 1);
    op->setAttr(tile::kLikelyDivisorsAttr, builder.ir().getDenseI32ArrayAttr(likely));
  }
  lowered.arguments = std::move(interface.arguments);
  lowered.remarks = std::move(evaluator.remarks);
  return lowered;
}

Result<std::string> describeLowering(const SourceModule &module, std::string_view kernel,
                                     const Signature &signature, const Target &target,
                                     unsigned numWarps) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Result<Lowered> lowered = lower(context, module, kernel, signature, target, numWarps);
  if (!lowered)
    return lowered.error();
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(writeBytecodeToFile(*lowered->module, stream)))
    return Error("cannot serialise the kernel", Error::Kind::Internal);
  for (const KernelArgument &argument : lowered->arguments)
    stream << '\0' << argument.name << ' ' << nameOf(argument.type);
  for (const Remark &remark : lowered->remarks)
    stream << '\0' << remark.file << ':' << remark.line << ':' << remark.column << remark.message;
  return text;
}

} // namespace nereid::frontend
