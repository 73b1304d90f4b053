#include "compiler/simulator/decode/Decoder.h"

#include "compiler/simulator/lower/Waves.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>

namespace nereid::simulator {
namespace {

constexpr unsigned kSharedAddressSpace = 3;

/// The one parameter that the global address of an access comes from, if there is one.
const llvm::Argument *originOf(const llvm::Instruction &access) {
  if (!access.mayReadOrWriteMemory())
    return nullptr;
  llvm::SmallSetVector<const llvm::Value *, 8> reached;
  auto follow = [&](const llvm::User &user) {
    for (const llvm::Value *operand : user.operands())
      if (operand->getType()->isPointerTy() && !llvm::isa<llvm::Constant, llvm::InlineAsm>(operand))
        reached.insert(operand);
  };
  follow(access);
  const llvm::Argument *origin = nullptr;
  for (size_t next = 0; next < reached.size(); ++next) {
    const auto *parameter = llvm::dyn_cast<llvm::Argument>(reached[next]);
    if (!parameter)
      follow(*llvm::cast<llvm::User>(reached[next]));
    else if (std::exchange(origin, parameter) || parameter->hasByValAttr())
      return nullptr;
  }
  return origin;
}

} // namespace

Decoder::Decoder(llvm::Function &kernel, Code &code)
    : kernel(kernel), layout(kernel.getDataLayout()), code(code), b(code),
      exact(addExactOffsets(kernel)) {}

std::optional<Fault> Decoder::run() {
  code.registerLimit = kernel.getFnAttributeAsParsedInteger("nvvm.maxnreg");
  decodeParameters();
  llvm::DominatorTree dominators(kernel);
  llvm::LoopInfo loops(dominators);
  for (llvm::BasicBlock *block : llvm::ReversePostOrderTraversal(&kernel)) {
    const llvm::Loop *loop = loops.getLoopFor(block);
    if (loops.isLoopHeader(block))
      members[loop->getParentLoop()].push_back(block);
    members[loop].push_back(block);
    labels[block] = b.newLabel();
    for (llvm::PHINode &phi : block->phis()) {
      Rows &own = storage.emplace_back(countRows(phi.getType()));
      for (Row &row : own)
        row = b.newRow();
      rows[&phi] = &own;
    }
  }
  decodeLoop(loops, nullptr);
  if (b.failure())
    return b.failure();
  if (staticSharedBytes != 0)
    code.sharedBytes = staticSharedBytes;
  b.finish();
  return std::nullopt;
}

void Decoder::decodeParameters() {
  for (llvm::Argument &argument : kernel.args()) {
    llvm::Type *type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
    Row row = b.newRow();
    code.parameters.push_back(
        {row, static_cast<uint32_t>(layout.getTypeStoreSize(type)), argument.hasByValAttr()});
    if (countRows(argument.getType()) != 1)
      b.unsupported("a parameter that is not a scalar");
    rows[&argument] = &storage.emplace_back(countRows(argument.getType()), row);
  }
}

void Decoder::decodeLoop(const llvm::LoopInfo &loops, const llvm::Loop *loop) {
  for (llvm::BasicBlock *block : members[loop]) {
    if (const llvm::Loop *inner = loops.getLoopFor(block); inner != loop) {
      Builder::Label header = labels[block], backEdge = b.newLabel();
      b.bind(header);
      labels[block] = backEdge;
      decodeLoop(loops, inner);
      b.bind(backEdge);
      b.jump(header);
    } else if (loop && block == loop->getHeader()) {
      decodeBlock(*block);
      continue;
    } else {
      b.bind(labels[block]);
      decodeBlock(*block);
    }
    passed.insert(block);
  }
}

void Decoder::decodeBlock(llvm::BasicBlock &block) {
  for (llvm::Instruction &instruction : block) {
    if (b.failure())
      return;
    if (llvm::isa<llvm::PHINode>(instruction))
      continue;
    locate(instruction);
    if (instruction.isTerminator())
      return decodeTerminator(instruction);
    const Rows &result =
        storage.emplace_back(decodeOperator(llvm::cast<llvm::Operator>(instruction)));
    rows[&instruction] = &result;
    if (exact.widened.contains(&instruction))
      noteOverflow(b, result[0], rowsOf(instruction.getOperand(0))[0],
                   rowsOf(instruction.getOperand(1))[0]);
  }
}

void Decoder::decodeTerminator(llvm::Instruction &terminator) {
  llvm::BasicBlock *block = terminator.getParent();
  auto takeIf = [&](Row condition, llvm::BasicBlock *target) {
    Builder::Label taken = b.newLabel(), other = b.newLabel();
    b.branch(condition, taken, other);
    b.bind(taken);
    takeEdge(block, target);
    b.bind(other);
  };
  if (auto *branch = llvm::dyn_cast<llvm::BranchInst>(&terminator)) {
    if (branch->isConditional())
      takeIf(rowsOf(branch->getCondition())[0], branch->getSuccessor(0));
    return takeEdge(block, branch->getSuccessor(branch->getNumSuccessors() - 1));
  }
  if (auto *choice = llvm::dyn_cast<llvm::SwitchInst>(&terminator)) {
    Value selector = valueOf(choice->getCondition());
    for (auto &entry : choice->cases())
      takeIf(compare(b, Equal, selector.element, selector.rows[0], rowsOf(entry.getCaseValue())[0]),
             entry.getCaseSuccessor());
    return takeEdge(block, choice->getDefaultDest());
  }
  if (llvm::isa<llvm::UnreachableInst>(terminator))
    stop(b, Fault::Kind::Illegal, "the kernel reached code whose behaviour is undefined");
  else if (!llvm::isa<llvm::ReturnInst>(terminator))
    unsupported(llvm::cast<llvm::Operator>(terminator));
  b.exit();
}

/// The phis take their values at once, so one that another reads is saved first.
void Decoder::takeEdge(llvm::BasicBlock *from, llvm::BasicBlock *to) {
  if (passed.contains(to))
    return b.unsupported("a loop with several entries");
  Rows targets, sources;
  for (llvm::PHINode &phi : to->phis()) {
    llvm::append_range(targets, rowsOf(&phi));
    llvm::append_range(sources, rowsOf(phi.getIncomingValueForBlock(from)));
  }
  if (b.failure())
    return;
  for (size_t index = 0; index < sources.size(); ++index) {
    // The rows of one block's phis are consecutive.
    if (sources[index] < targets.front() || sources[index] >= targets[index])
      continue;
    Row saved = b.newRow();
    b.move(saved, std::exchange(sources[index], saved));
  }
  for (size_t index = 0; index < sources.size(); ++index)
    b.move(targets[index], sources[index]);
  b.jump(labels[to]);
}

/// An instruction with no position of its own keeps that of the one before.
void Decoder::locate(const llvm::Instruction &instruction) {
  const llvm::DILocation *location = instruction.getDebugLoc().get();
  const llvm::Argument *origin = originOf(instruction);
  auto [entry, isNew] = sites.try_emplace({location, origin}, 0);
  if (const llvm::DILocation *source = location; isNew && source && source->getLine() != 0) {
    std::string file = source->getFilename().str();
    if (!file.starts_with('/') && !source->getDirectory().empty() && source->getDirectory() != ".")
      file = source->getDirectory().str() + "/" + file;
    auto index = static_cast<uint32_t>(llvm::find(code.files, file) - code.files.begin());
    if (index == code.files.size())
      code.files.push_back(file);
    entry->second = code.sites.size();
    code.sites.push_back({index, source->getLine(), source->getColumn(),
                          origin ? std::optional(origin->getArgNo()) : std::nullopt});
  }
  if (entry->second != 0)
    b.site = entry->second;
}

const Rows &Decoder::rowsOf(const llvm::Value *value) {
  if (const Rows *known = rows.lookup(value))
    return *known;
  const auto *constant = llvm::dyn_cast<llvm::Constant>(value);
  if (!constant)
    b.unsupported("a value that is used before it is defined");
  const Rows &result =
      storage.emplace_back(constant ? decodeConstant(*constant) : poisonOf(value->getType()));
  rows[value] = &result;
  return result;
}

Rows Decoder::decodeConstant(const llvm::Constant &constant) {
  llvm::Type *type = constant.getType();
  if (llvm::isa<llvm::UndefValue>(constant))
    return poisonOf(type);
  if (constant.isNullValue())
    return Rows(countRows(type), Builder::kZero);
  if (const auto *variable = llvm::dyn_cast<llvm::GlobalVariable>(&constant))
    return {b.constant(addressOf(*variable))};
  if (llvm::isa<llvm::ConstantExpr>(constant))
    return decodeOperator(llvm::cast<llvm::Operator>(constant));

  Rows result;
  if (auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
      vector || type->isAggregateType()) {
    for (unsigned index = 0; !vector || index < vector->getNumElements(); ++index) {
      const llvm::Constant *element = constant.getAggregateElement(index);
      if (!element)
        break;
      llvm::append_range(result, rowsOf(element));
    }
  } else if (const auto *real = llvm::dyn_cast<llvm::ConstantFP>(&constant)) {
    result.push_back(b.constant(real->getValueAPF().bitcastToAPInt().getLimitedValue()));
  } else if (const auto *integer = llvm::dyn_cast<llvm::ConstantInt>(&constant)) {
    for (unsigned word = 0; word < integer->getValue().getNumWords(); ++word)
      result.push_back(b.constant(integer->getValue().getRawData()[word]));
  }
  if (result.size() == countRows(type))
    return result;
  b.unsupported("the address of a function");
  return poisonOf(type);
}

Word Decoder::addressOf(const llvm::GlobalVariable &variable) {
  uint64_t size = layout.getTypeAllocSize(variable.getValueType());
  if (variable.getAddressSpace() == kSharedAddressSpace) {
    if (size == 0)
      return kSharedBase;
    uint64_t offset = llvm::alignTo(staticSharedBytes, variable.getAlign().valueOrOne());
    staticSharedBytes = offset + size;
    return kSharedBase + offset;
  }
  if (!variable.isConstant() && variable.hasInitializer() &&
      variable.getInitializer()->isNullValue())
    return reinterpret_cast<uintptr_t>(code.variables.emplace_back(size).data());
  if (!variable.isConstant() || !variable.hasInitializer()) {
    b.unsupported("the global variable '" + variable.getName().str() + "'");
    return 0;
  }
  auto *initializer = const_cast<llvm::Constant *>(variable.getInitializer());
  std::vector<std::byte> &table = code.tables.emplace_back(size);
  for (uint64_t offset = 0; offset < size; ++offset)
    if (auto *byte = llvm::dyn_cast_if_present<llvm::ConstantInt>(
            llvm::ConstantFoldLoadFromConst(initializer, llvm::Type::getInt8Ty(kernel.getContext()),
                                            llvm::APInt(64, offset), layout)))
      table[offset] = static_cast<std::byte>(byte->getZExtValue());
  return reinterpret_cast<uintptr_t>(table.data());
}

Result<Program> Program::create(std::string_view module, const KernelImage &image,
                                const Target &target) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic problem;
  // The parser of text reads up to a terminating zero.
  std::unique_ptr<llvm::MemoryBuffer> buffer = llvm::MemoryBuffer::getMemBufferCopy(module);
  std::unique_ptr<llvm::Module> parsed = llvm::parseIR(*buffer, problem, context);
  if (!parsed)
    return Error("the simulator cannot read the kernel: " + problem.getMessage().str() + " " +
                 problem.getLineContents().str());
  llvm::Function *kernel = parsed->getFunction(image.name);
  if (!kernel || kernel->isDeclaration())
    return Error("the module has no kernel '" + image.name + "'");
  if (image.threads == 0 || image.threads > Target::kMaxThreads ||
      image.threads % target.waveSize != 0)
    return Error("a program on " + std::string(target.name) + " cannot have " +
                 std::to_string(image.threads) + " threads");

  auto code = std::make_shared<Code>();
  code->target = &target;
  code->threads = image.threads;
  code->sharedBytes = image.sharedBytes;
  if (std::optional<Fault> fault = Decoder(*kernel, *code).run())
    return Error(fault->text());
  for (auto [parameter, argument] : llvm::zip(code->parameters, image.arguments))
    parameter.name = argument.name;
  if (code->sharedBytes > target.sharedBytes)
    return Error("the kernel needs " + std::to_string(code->sharedBytes) +
                     " bytes of shared memory, but " + std::string(target.name) + " has " +
                     std::to_string(target.sharedBytes),
                 Error::Kind::Resources);
  return Program(std::move(code));
}

} // namespace nereid::simulator
