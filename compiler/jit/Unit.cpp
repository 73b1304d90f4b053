#include "compiler/jit/Unit.h"

#include "compiler/backend/Backend.h"
#include "compiler/jit/Background.h"
#include "compiler/jit/Dispatcher.h"
#include "compiler/jit/Ptxas.h"

#include <chrono>

namespace nereid::jit {
namespace {

/// The driver assembles PTX by itself, behind a cache of its own. Running ptxas pays when the user
/// wants machine code in our cache, and when tuning, since processes are sure to run side by side.
///
/// The driver's linker would give a cubin without ptxas, but it makes relocatable code, in which
/// the assembler ignores `setmaxnreg` (C7504).
bool isWorthAssembling(const Request &request, const Motive &motive) {
  if (!backend::needsAssembler(*request.options.target) || request.options.keepBitcode ||
      motive.cause == CompileEvent::Cause::Request)
    return false;
  return (motive.cause == CompileEvent::Cause::Tuning || std::getenv("NEREID_PTXAS")) &&
         findPtxas();
}

} // namespace

Unit::Unit(std::shared_ptr<const frontend::SourceModule> source, ModuleOptions options)
    : source(std::move(source)), options(std::move(options)),
      cache(DiskCache::configure(this->options.cacheDir)) {}

Unit::~Unit() = default;

Result<Dispatcher *> Unit::kernel(std::string_view name) {
  std::scoped_lock lock(mutex);
  if (auto found = kernels.find(name); found != kernels.end())
    return found->second.get();
  Result<frontend::FunctionInfo> info = source->function(name);
  if (!info)
    return info.error();
  auto dispatcher = std::make_unique<Dispatcher>(*this, std::string(name), std::move(*info));
  return kernels.emplace(name, std::move(dispatcher)).first->second.get();
}

Result<Dispatcher *> Unit::follow(Dispatcher &kernel) {
  std::string_view variable = source->findChangedVariable();
  if (variable.empty())
    return &kernel;
  {
    std::scoped_lock lock(mutex);
    if (!successor && isFrozen())
      return Error("the module is frozen, but the environment variable " + std::string(variable) +
                   " has changed since its kernels read it");
    if (!successor)
      successor = std::make_unique<Unit>(source->restart(), options);
  }
  Result<Dispatcher *> next = successor->kernel(kernel.function.name);
  return next ? successor->follow(**next) : next;
}

std::shared_ptr<Unit::Slot> Unit::slotFor(const Request &request) {
  std::scoped_lock lock(mutex);
  std::erase_if(slots, [](const auto &entry) {
    return entry.second.use_count() == 1 && entry.second->code.expired();
  });
  std::shared_ptr<Slot> &slot = slots[localKey(request)];
  if (!slot)
    slot = std::make_shared<Slot>();
  return slot;
}

Result<Compilation> Unit::compileAfresh(const Request &request) const {
  return interruptibly([source = source, request] {
    return nereid::compile(*source, request.kernel, request.signature, request.options,
                           request.paths);
  });
}

Result<Code> Unit::produce(const Request &request, const Motive &motive, bool &fromCache) const {
  std::optional<std::string> key;
  if (cache.isEnabled())
    if (Result<std::string> made = cacheKey(*source, request))
      key = std::move(*made);
  if (std::optional<std::string> bytes = key ? cache.read(*key) : std::nullopt) {
    if (std::optional<Code> code = deserialize(request, *bytes)) {
      fromCache = true;
      return std::move(*code);
    }
  }
  Result<Compilation> made = compileAfresh(request);
  if (!made)
    return made.error();
  // If ptxas fails, the driver still gets the PTX, and words any error itself.
  if (isWorthAssembling(request, motive))
    (void)setCubins(made->image);
  Code code{request, std::make_shared<KernelImage>(std::move(made->image)),
            std::move(made->remarks), std::move(made->bitcode), made->effects};
  if (key)
    cache.write(*key, serialize(code));
  return code;
}

Result<std::shared_ptr<const Code>> Unit::compile(const Request &request, const Motive &motive) {
  std::shared_ptr<Slot> slot = slotFor(request);
  std::optional<Turn::Taken> turn(std::in_place, slot->turn);
  if (!turn->status())
    return turn->status().error();
  std::unique_lock lock(mutex);
  if (std::shared_ptr<const Code> code = slot->code.lock())
    return code;
  lock.unlock();
  auto start = std::chrono::steady_clock::now();
  bool fromCache = false;
  Result<Code> made = produce(request, motive, fromCache);
  if (!made)
    return made.error();
  std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  auto code = std::make_shared<const Code>(std::move(*made));
  lock.lock();
  slot->code = code;
  lock.unlock();
  turn.reset();

  const CompileOptions &used = request.options;
  Status told =
      notify(options.onCompile, "onCompile",
             CompileEvent{motive.cause, motive.reason, request.kernel, request.signature.str(),
                          std::string(used.target->name), toOptions(used), fromCache,
                          elapsed.count(), render(code->remarks)});
  if (!told)
    return told.error();
  return code;
}

Status Unit::freeze() {
  std::vector<Dispatcher *> all;
  Unit *next = nullptr;
  {
    std::scoped_lock lock(mutex);
    next = successor.get();
    for (const auto &[name, dispatcher] : kernels)
      all.push_back(dispatcher.get());
  }
  frozen.store(true, std::memory_order_release);
  for (Dispatcher *dispatcher : all)
    if (Status status = dispatcher->variants.prepareFallbacks(); !status)
      return status;
  return next ? next->freeze() : Status();
}

std::vector<SourceRemark> Unit::render(std::span<const Remark> remarks) const {
  using frontend::Severity;
  std::vector<SourceRemark> result;
  for (const auto &[kind, file, line, column, message] : remarks) {
    SourceRemark::Kind shown = kind == Remark::Kind::Warning  ? SourceRemark::Kind::Warning
                               : kind == Remark::Kind::Missed ? SourceRemark::Kind::Missed
                                                              : SourceRemark::Kind::Applied;
    Severity severity = kind == Remark::Kind::Warning ? Severity::Warning : Severity::Remark;
    result.push_back({shown, file, line, column, message,
                      source->render(file, line, column, severity, message)});
  }
  return result;
}

Error Unit::errorAt(const frontend::SourceLocation &location, std::string_view message) const {
  return Error(source->render(location.file, location.line, location.column,
                              frontend::Severity::Error, message));
}

} // namespace nereid::jit
