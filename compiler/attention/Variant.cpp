// Attention from source: the embedded kernels, with a variant's hooks as their constants.
#include <nereid/attention_variant.h>

#include "compiler/attention/Hooks.h"
#include "compiler/jit/Dispatcher.h"
#include "compiler/jit/Parallel.h"
#include "runtime/Locks.h"

#include <llvm/ADT/StringSet.h>

namespace nereid::attention {
namespace {

using frontend::SignatureEntry;

/// Stands for the folder `kernels` in messages.
constexpr std::string_view kFolder = "<attention>/";
constexpr std::pair<const char *, std::string_view> kModules[] = {
#include <compiler/attention/Kernels.inc>
};

/// The tilings were tuned for this compiler, so they are no mere hints.
Options optionsOf(const Launch &launch) {
  return {.numWarps = launch.waves, .numStages = launch.stages, .pinned = true};
}

class SourceEngine final : public Engine {
public:
  SourceEngine(Module library, std::vector<Hooks> found)
      : library(std::move(library)), functions(std::move(found)) {
    parts = functions.size();
    std::vector<Argument> kinds;
    for (size_t kind = 0; kind < kHooks; ++kind) {
      std::vector<Argument> row;
      bool isDefined = false;
      for (const Hooks &part : functions) {
        const std::optional<Kernel> &function = part[kind];
        row.push_back(function ? Argument(*function) : Argument());
        isDefined |= function.has_value();
      }
      kinds.push_back(tuples.make(isDefined ? row : std::vector<Argument>()));
    }
    hooks = tuples.make(std::move(kinds));
  }

  /// A launch on an empty grid compiles and loads its kernel, and no more.
  void prepare(Device device, std::span<const Launch> launches) const override {
    jit::parallelFor(launches.size(), [&](size_t i) { (void)dispatch(device, launches[i], 0); });
  }

  Status run(const Stream &stream, std::span<const Launch> launches,
             std::span<const std::span<std::byte>> reachable,
             std::span<const void *const> readOnly) const override {
    if (meetsNewKernels(launches))
      prepare(stream.device(), launches);
    for (const Launch &launch : launches)
      if (Status status = dispatch(stream, launch, launch.grid, reachable, readOnly); !status)
        return status;
    return {};
  }

  const Module library;

private:
  Status dispatch(const Stream &stream, const Launch &launch, Grid grid,
                  std::span<const std::span<std::byte>> reachable = {},
                  std::span<const void *const> readOnly = {}) const {
    Result<Kernel> kernel = library.kernel(launch.kernel);
    if (!kernel)
      return kernel.error();
    return kernel->dispatch(stream, [&](const Bindings &) { return grid; },
                            {launch.arguments, {}, optionsOf(launch), {}, reachable, readOnly});
  }

  /// Whether it pays to compile side by side: a kernel is about to run for the first time.
  bool meetsNewKernels(std::span<const Launch> launches) const {
    std::scoped_lock lock(mutex);
    bool isNew = false;
    for (const Launch &launch : launches)
      isNew |= met.insert(launch.kernel).second;
    return isNew && launches.size() > 1;
  }

  std::vector<Hooks> functions;
  mutable Mutex mutex;
  mutable llvm::StringSet<> met;
};

/// Drops what an entry assumes about the values of integers, and about alignment if `anywhere`.
void generalize(SignatureEntry &entry, bool anywhere) {
  if (entry.kind == SignatureEntry::Kind::One || entry.kind == SignatureEntry::Kind::Scalar)
    entry = SignatureEntry::scalar(entry.type);
  else if (anywhere)
    entry.divisor = 1;
  for (SignatureEntry &element : entry.elements)
    generalize(element, anywhere);
}

/// Keeps a tensor's rows contiguous and aligned, and lets them be any distance apart.
void generalizeTensor(SignatureEntry &entry) {
  constexpr uint32_t kVectorBytes = 16;
  std::vector<SignatureEntry> &fields = entry.elements;
  uint32_t divisor = std::min(fields[3].divisor, kVectorBytes / sizeOf(fields[0].type));
  fields[1] = fields[2] = SignatureEntry::scalar(ScalarType::I64, divisor);
  fields[3] = SignatureEntry::scalar(fields[3].type, divisor);
}

Result<frontend::Signature> signatureFor(const jit::Dispatcher &kernel, const Launch &launch) {
  constexpr size_t kTensorFields = 5;
  frontend::Signature signature;
  for (const auto &[parameter, value] : llvm::zip(kernel.function.parameters, launch.arguments)) {
    Result<SignatureEntry> entry = jit::specialize(parameter, value);
    if (!entry)
      return Error("argument '" + parameter.name + "' " + entry.error().message());
    bool isExtras = parameter.name == "extras";
    if (entry->elements.size() == kTensorFields && !isExtras && !parameter.doNotSpecialize &&
        !parameter.isConstexpr)
      generalizeTensor(*entry);
    else
      generalize(*entry, isExtras);
    signature.entries.push_back(std::move(*entry));
  }
  return signature;
}

Operands *pagedOperandsOf(Task &task) {
  if (auto *decode = std::get_if<Decode>(&task))
    return &decode->operands;
  auto *serve = std::get_if<Serve>(&task);
  return serve ? &serve->operands : nullptr;
}

void setKeys(Backward &task, int64_t keys) {
  for (Tensor *side : {&task.operands.k, &task.operands.v, &task.dK, &task.dV})
    side->shape[2] = keys;
  if (task.packing)
    task.packing->longestKey = keys;
}

/// A decode's splits, a paged task's tiling and an unordered task's passes depend on its sizes, and
/// whether it reads `v` on where that is, so a bundle holds all the forms.
std::vector<Task> formsOf(std::span<const Task> examples) {
  std::vector<Task> tasks;
  for (Task task : examples) {
    if (auto *decode = std::get_if<Decode>(&task)) {
      decode->splits = 1;
      tasks.push_back(task);
      decode->splits = 2;
      decode->pageTable.shape[1] = UINT16_MAX; // Only a long sequence is split.
    }
    if (auto *backward = std::get_if<Backward>(&task); backward && !backward->deterministic) {
      setKeys(*backward, kOnePassKeys / 2);
      tasks.push_back(task);
      setKeys(*backward, kOnePassKeys);
    }
    tasks.push_back(task);
  }
  for (size_t i = 0, count = tasks.size(); i < count; ++i) {
    constexpr int64_t kManyTokens = 512;
    Task other = tasks[i];
    Operands *paged = pagedOperandsOf(other);
    if (!paged)
      continue;
    int64_t tokens =
        kManyTokens *
        (std::holds_alternative<Serve>(other) ? std::get<Serve>(other).pageTable.shape[0] : 1);
    paged->q.shape[2] = paged->out.shape[2] = tokens;
    if (paged->logSumExp)
      paged->logSumExp->shape[2] = tokens;
    tasks.push_back(std::move(other));
  }
  for (size_t i = 0, count = tasks.size(); i < count; ++i) {
    Task other = tasks[i];
    Operands *paged = pagedOperandsOf(other);
    if (!paged || !HeadSizes{paged->k.shape[3], paged->v.shape[3]}.canShare())
      continue;
    Tensor &v = paged->v;
    const Tensor &k = paged->k;
    bool isView = v.data == k.data && v.strides == k.strides;
    v.data = isView ? static_cast<const std::byte *>(k.data) + kPiece : k.data;
    v.strides = k.strides;
    tasks.push_back(std::move(other));
  }
  return tasks;
}

} // namespace

Result<Attention> compose(std::span<const Module> parts) {
  std::vector<Hooks> found;
  for (const Module &part : parts) {
    Result<Hooks> hooks = findHooks(part);
    if (!hooks)
      return hooks.error();
    found.push_back(std::move(*hooks));
  }
  auto has = [&](Hook hook) {
    return llvm::any_of(found, [&](const Hooks &hooks) { return hooks[hook].has_value(); });
  };
  if (has(Activation) && has(Sink))
    return Error("a 'sink' joins the softmax, which an 'activation' replaces; a variant cannot "
                 "have both");
  ModuleOptions options;
  if (!found.empty())
    for (const std::optional<Kernel> &hook : found.front())
      if (hook)
        options = hook->dispatcher()->unit.options;
  options.defines.clear();
  options.includeDirs.clear();
  options.tritonVersion.clear();
  // What a variant's author cannot change is no warning.
  if (options.onCompile)
    options.onCompile = [listener = options.onCompile](CompileEvent event) {
      for (SourceRemark &remark : event.remarks)
        if (remark.kind == SourceRemark::Kind::Warning && remark.file.starts_with(kFolder))
          remark.kind = SourceRemark::Kind::Missed;
      listener(event);
    };
  options.imports.clear();
  for (auto [name, text] : kModules)
    options.imports.push_back({name, std::string(kFolder) + name + ".py", std::string(text)});
  Result<Module> library =
      Module::parse("from attention import *", "<attention>", std::move(options));
  if (!library)
    return library.error();
  return Attention(std::make_shared<SourceEngine>(std::move(*library), std::move(found)));
}

Status makeBundle(BundleBuilder &builder, const Attention &attention,
                  std::span<const Task> examples, std::span<const std::string> targets,
                  bool assemble) {
  const auto *engine = dynamic_cast<const SourceEngine *>(&attention.engine());
  if (!engine)
    return Error("only a variant that was composed from source can be compiled");
  std::vector<BundleBuilder::Entry> entries;
  llvm::StringSet<> added;
  for (const std::string &name : targets) {
    Result<const Target *> target = findTarget(name);
    if (!target)
      return target.error();
    for (const Task &task : formsOf(examples)) {
      Result<Schedule> schedule = makeSchedule(*engine, {*target, 1}, task, nullptr);
      if (!schedule)
        return schedule.error();
      for (const Launch &launch : schedule->launches) {
        Result<Kernel> kernel = engine->library.kernel(launch.kernel);
        auto signature = kernel ? signatureFor(*kernel->dispatcher(), launch) : kernel.error();
        if (!signature)
          return signature.error();
        if (added.insert(std::string((*target)->name) + kernel->name() + signature->str()).second)
          entries.push_back({*kernel,
                             "",
                             {name},
                             optionsOf(launch),
                             assemble,
                             std::make_shared<frontend::Signature>(std::move(*signature))});
      }
    }
  }
  return builder.add(entries);
}

} // namespace nereid::attention
