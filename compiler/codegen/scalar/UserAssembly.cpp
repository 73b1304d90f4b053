#include "compiler/codegen/scalar/UserAssembly.h"

#include "compiler/codegen/scalar/Packing.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/Support/Error.h>

namespace nereid::codegen {
namespace {

using llvm::StringRef;
using llvm::Type;
using llvm::Value;

constexpr unsigned kMaxPack = 64;

/// One operand of the statement: `count` neighbouring elements in one register.
struct Register {
  Type *element;
  unsigned count;
  Type *type = nullptr; ///< The integer that the constraint asks for; it may be wider.
  bool isImmediate = false;

  unsigned bits() const {
    return count *
           (element->isPointerTy() ? 64 : std::max<unsigned>(8, element->getPrimitiveSizeInBits()));
  }
};

class Statement {
public:
  Statement(ScalarIsa &isa, tile::InlineAsmOp op)
      : isa(isa), builder(isa.builder), op(op), pack(op.getPack()) {}

  mlir::LogicalResult prepare();
  /// Reads `pack` elements of each operand from `first` on, and appends as many to each result.
  mlir::LogicalResult emit(llvm::ArrayRef<Scalars> operands, unsigned first,
                           llvm::MutableArrayRef<Scalars> results);

private:
  mlir::InFlightDiagnostic error() { return mlir::emitError(op.getLoc(), "inline assembly: "); }
  mlir::LogicalResult addRegisters(mlir::TypeRange types);
  mlir::LogicalResult readConstraints();
  mlir::LogicalResult readConstraint(StringRef constraint, unsigned index);
  mlir::LogicalResult checkReferences();
  Value *toRegister(const Register &reg, llvm::ArrayRef<Value *> elements);

  ScalarIsa &isa;
  Builder &builder;
  tile::InlineAsmOp op;
  unsigned pack;
  llvm::SmallVector<Register> registers;
  unsigned outputs = 0;
  std::string constraints;
  llvm::SmallDenseSet<unsigned> tiedOutputs;
  llvm::InlineAsm *assembly = nullptr;
};

mlir::LogicalResult Statement::addRegisters(mlir::TypeRange types) {
  for (mlir::Type type : types) {
    Register reg{registerType(type, builder.getContext()), 1};
    reg.count = std::clamp(32 / reg.bits(), 1U, pack);
    if (pack % reg.count != 0)
      return error() << "pack = " << pack << " does not fill whole registers";
    registers.append(pack / reg.count, reg);
  }
  return mlir::success();
}

mlir::LogicalResult Statement::readConstraint(StringRef constraint, unsigned index) {
  Register &reg = registers[index];
  StringRef code = constraint;
  bool isOutput = code.consume_front("=");
  if (isOutput != (index < outputs))
    return error() << "expected " << outputs << " output constraints, then the inputs; found '"
                   << constraint << "' for $" << index;
  if (isOutput)
    code.consume_front("&");

  reg.isImmediate = code == "n" || code == "i";
  std::optional<unsigned> bits = reg.isImmediate ? reg.bits() : isa.registerBits(code, reg.bits());
  if (unsigned tie = 0;
      !isOutput && !code.getAsInteger(10, tie) && tie < outputs && tiedOutputs.insert(tie).second)
    bits = registers[tie].type->getIntegerBitWidth();
  if (!bits || (isOutput && reg.isImmediate))
    return error() << "'" << constraint << "' is not a constraint for $" << index << " on "
                   << StringRef(isa.target.name);
  bool isPredicate = *bits == 1 && reg.count == 1 && reg.element->isIntegerTy(1);
  if (*bits < reg.bits() && !isPredicate)
    return error() << "$" << index << " has " << reg.bits() << " bits, but '" << constraint
                   << "' holds " << *bits;
  reg.type = builder.getIntNTy(*bits);
  return mlir::success();
}

mlir::LogicalResult Statement::readConstraints() {
  llvm::SmallVector<StringRef> parts;
  op.getConstraints().split(parts, ',', -1, /*KeepEmpty=*/false);
  for (StringRef &part : parts)
    part = part.trim();
  unsigned named = llvm::count_if(parts, [](StringRef part) { return !part.starts_with("~"); });
  if (named != registers.size())
    return error() << "expected " << registers.size() << " constraints, one for each register, got "
                   << named;
  for (unsigned i = 0; i < named; ++i)
    if (failed(readConstraint(parts[i], i)))
      return mlir::failure();
  constraints = llvm::join(parts, ",");
  return mlir::success();
}

mlir::LogicalResult Statement::checkReferences() {
  StringRef text = op.getAssembly();
  if (text.contains('\0'))
    return error() << "the text holds a null character";
  for (size_t at = text.find('$'); at != StringRef::npos; at = text.find('$')) {
    text = text.drop_front(at + 1);
    if (text.consume_front("$") || text.consume_front("{:uid}"))
      continue;
    bool isBraced = text.consume_front("{");
    unsigned index = 0;
    if (text.consumeInteger(10, index) || (isBraced && !text.consume_front("}")))
      return error() << "'$' must be followed by an operand's number or another '$'";
    if (index >= registers.size())
      return error() << "there is no $" << index << "; the statement has " << registers.size()
                     << " operands";
  }
  return mlir::success();
}

mlir::LogicalResult Statement::prepare() {
  if (pack == 0 || pack > kMaxPack)
    return error() << "pack must be from 1 to " << kMaxPack;
  if (failed(addRegisters(op.getResultTypes())))
    return mlir::failure();
  outputs = registers.size();
  if (failed(addRegisters(op.getInputs().getTypes())) || failed(readConstraints()) ||
      failed(checkReferences()))
    return mlir::failure();

  auto types = llvm::map_to_vector(registers, [](const Register &reg) { return reg.type; });
  Type *result = outputs == 0   ? builder.getVoidTy()
                 : outputs == 1 ? types[0]
                                : llvm::StructType::get(builder.getContext(),
                                                        llvm::ArrayRef(types).take_front(outputs));
  auto *signature = llvm::FunctionType::get(result, llvm::ArrayRef(types).drop_front(outputs),
                                            /*isVarArg=*/false);
  if (llvm::Error invalid = llvm::InlineAsm::verify(signature, constraints))
    return error() << llvm::toString(std::move(invalid));
  assembly = llvm::InlineAsm::get(signature, op.getAssembly(), constraints, !op.getPure());
  return mlir::success();
}

Value *Statement::toRegister(const Register &reg, llvm::ArrayRef<Value *> elements) {
  Scalars group(elements);
  group.resize(reg.count, llvm::Constant::getNullValue(reg.element));
  return builder.CreateZExtOrTrunc(codegen::pack(builder, group, builder.getIntNTy(reg.bits())),
                                   reg.type);
}

mlir::LogicalResult Statement::emit(llvm::ArrayRef<Scalars> operands, unsigned first,
                                    llvm::MutableArrayRef<Scalars> results) {
  Scalars arguments;
  for (llvm::ArrayRef<Value *> operand : operands) {
    for (unsigned done = 0; done < pack;) {
      unsigned index = outputs + arguments.size();
      const Register &reg = registers[index];
      size_t start = std::min<size_t>(first + done, operand.size());
      arguments.push_back(toRegister(reg, operand.drop_front(start).take_front(reg.count)));
      if (reg.isImmediate && !llvm::isa<llvm::ConstantInt>(arguments.back()))
        return error() << "$" << index << " must be a constant";
      done += reg.count;
    }
  }

  llvm::CallInst *call = builder.CreateCall(assembly, arguments);
  call->setDoesNotThrow();
  call->setConvergent(); // The text may hold a shuffle.
  if (op.getPure()) {
    call->setDoesNotAccessMemory();
    call->addFnAttr(llvm::Attribute::WillReturn);
  }
  // LLVM hands this cookie back with the assembler's errors; see compiler/backend/Diagnostics.h.
  const llvm::DebugLoc &place = call->getDebugLoc();
  uint64_t cookie = place ? llvm::Make_64(place.getLine(), place.getCol()) : 1;
  call->setMetadata("srcloc",
                    llvm::MDNode::get(builder.getContext(),
                                      llvm::ConstantAsMetadata::get(builder.getInt64(cookie))));

  unsigned done = 0;
  for (auto [i, reg] : llvm::enumerate(llvm::ArrayRef(registers).take_front(outputs))) {
    Value *word = outputs == 1 ? call : builder.CreateExtractValue(call, i);
    word = builder.CreateZExtOrTrunc(word, builder.getIntNTy(reg.bits()));
    results[done / pack].append(unpack(builder, word, reg.element));
    done += reg.count;
  }
  return mlir::success();
}

} // namespace

mlir::FailureOr<llvm::SmallVector<Scalars, 1>>
emitUserAssembly(ScalarIsa &isa, tile::InlineAsmOp op, llvm::ArrayRef<Scalars> operands) {
  Statement statement(isa, op);
  if (failed(statement.prepare()))
    return mlir::failure();
  unsigned count = operands.empty() ? 1 : operands[0].size();
  llvm::SmallVector<Scalars, 1> results(op.getNumResults());
  for (unsigned first = 0; first < count; first += op.getPack())
    if (failed(statement.emit(operands, first, results)))
      return mlir::failure();
  for (Scalars &result : results)
    result.truncate(count);
  return results;
}

} // namespace nereid::codegen
