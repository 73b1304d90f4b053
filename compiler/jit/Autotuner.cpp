#include "compiler/jit/Autotuner.h"

#include "compiler/jit/Parallel.h"
#include "compiler/jit/Timer.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <set>

namespace nereid::jit {
namespace {

using Cause = CompileEvent::Cause;

constexpr double kTrialMilliseconds = 8;
/// A GPU's clock drifts under load, so the best few are timed again in alternation.
constexpr size_t kFinalists = 3;
constexpr double kFinalistMargin = 1.1;
constexpr int kFinalRounds = 2;
/// A server meets endless keys, and one that was never timed is cheap to decide again.
constexpr size_t kMaxGuesses = 4096;

/// The launch options that a configuration sets, by the names that a kernel may also take them by.
constexpr std::pair<const char *, unsigned Options::*> kCounts[] = {
    {"num_warps", &Options::numWarps},
    {"num_stages", &Options::numStages},
    {"maxnreg", &Options::maxRegisters}};

std::string spell(const Argument &value) {
  Result<SignatureEntry> entry = toConstant(value);
  return entry ? entry->str() : "?";
}

} // namespace

struct Autotuner::Trial {
  const Config *config;
  Frame frame;
  Result<Variant *> variant = nullptr;
  double milliseconds = 0;
};

void Autotuner::Config::applyTo(Frame &frame) const {
  frame.fill(assignments);
  for (auto [name, count] : kCounts)
    if (frame.options.*count == 0)
      frame.options.*count = options.*count;
}

std::string Autotuner::Config::describe() const {
  std::vector<std::string> parts;
  for (const auto &[name, value] : values)
    parts.push_back((llvm::Twine(name) + "=" + value).str());
  for (auto [name, count] : kCounts)
    if (options.*count != 0 && !values.contains(name))
      parts.push_back(name + ("=" + std::to_string(options.*count)));
  return llvm::join(parts, ", ");
}

bool Autotuner::Config::isRecordedIn(const TuningChoice &choice) const {
  return values == choice.values && options == choice.options;
}

Autotuner::Autotuner(Dispatcher &kernel) : kernel(kernel), file(kernel.unit.options.tuningFile) {
  if (const char *named = std::getenv("NEREID_TUNING_FILE"); named && file.empty())
    file = named;
}

Result<std::unique_ptr<Autotuner>> Autotuner::create(Dispatcher &kernel, const Target *target) {
  const frontend::FunctionInfo &function = kernel.function;
  Result<frontend::Tuning> tuning = kernel.unit.source->tuning(function.name, target);
  if (!tuning)
    return tuning.error();
  if (tuning->configs.empty())
    tuning->configs.emplace_back();
  std::unique_ptr<Autotuner> tuner(new Autotuner(kernel));
  for (const frontend::ParameterInfo &parameter : function.parameters) {
    auto isIn = [&](const auto &names) { return llvm::is_contained(names, parameter.name); };
    tuner->isKey.push_back(isIn(tuning->key));
    tuner->isRestored.push_back(isIn(tuning->resetToZero) || isIn(tuning->restoreValue));
    tuner->keyNeedsHeuristics |= isIn(tuning->key) && isIn(function.heuristics);
  }
  tuner->isTuned.resize(function.parameters.size());

  for (frontend::TuningConfig &source : tuning->configs) {
    Config &config = tuner->all.emplace_back();
    config.options = {source.numWarps, source.numStages, source.maxRegisters};
    config.hasPreHook = source.hasPreHook;
    for (auto [name, count] : kCounts)
      if (unsigned value = withDefaults(config.options).*count)
        source.values.push_back({name, SignatureEntry::ofInt(value)});
    for (const auto &[name, entry] : source.values) {
      // The rest are options of Triton's back ends, such as `waves_per_eu`.
      std::optional<size_t> parameter = kernel.findParameter(name);
      if (!parameter || !config.values.emplace(name, entry.str()).second)
        continue;
      Result<Constant> value = Constant::of(entry);
      if (!value)
        return kernel.unit.errorAt(function.location, value.error().message());
      config.assignments.emplace_back(*parameter, std::move(*value));
      tuner->isTuned[*parameter] = true;
    }
  }
  return tuner;
}

Result<Frame> Autotuner::keyFrame(const Call &call, const Frame &frame) {
  Frame keyed = frame;
  if (keyNeedsHeuristics) {
    all.front().applyTo(keyed);
    if (Status status = kernel.complete(call, keyed); !status)
      return status.error();
  }
  return keyed;
}

TuningChoice Autotuner::question(Device device, const Frame &frame, const Frame &keyed) const {
  TuningChoice asked{device.properties().name, device.properties().target, kernel.function.name};
  for (size_t i = 0; i < frame.values.size(); ++i) {
    const Argument &value = isTuned[i] ? frame.values[i] : keyed.values[i];
    if (!isUnspecified(value) && (isKey[i] || isTuned[i] || value.isPointer()))
      asked.key[kernel.function.parameters[i].name] = spell(value);
  }
  for (auto [name, count] : kCounts)
    if (frame.options.*count != 0)
      asked.key[name] = std::to_string(frame.options.*count);
  return asked;
}

Result<Autotuner::Candidates> Autotuner::candidatesFor(const Call &call, const Frame &frame) const {
  std::vector<bool> isKept = kernel.prune(call, frame);
  auto isGiven = [&](const auto &assignment) {
    return !isUnspecified(frame.values[assignment.first]);
  };
  auto agrees = [&](const Config &config) {
    return llvm::all_of(config.assignments, [&](const auto &assignment) {
      return !isGiven(assignment) ||
             spell(frame.values[assignment.first]) == spell(assignment.second.get());
    });
  };
  bool someAgree = llvm::any_of(llvm::enumerate(all), [&](const auto &entry) {
    return agrees(entry.value()) && (entry.index() >= isKept.size() || isKept[entry.index()]);
  });
  Candidates candidates;
  std::set<std::string> seen;
  for (const auto &[index, config] : llvm::enumerate(all)) {
    // A configuration that the caller has spelt out is the caller's affair.
    bool isFixed = !config.assignments.empty() && llvm::all_of(config.assignments, isGiven);
    if (index < isKept.size() && !isKept[index] && !isFixed)
      continue;
    // Skipping the hook could change the result, unless the caller has taken over the choice.
    if ((config.hasPreHook && !isFixed) || (someAgree && !agrees(config)))
      continue;
    Frame applied = frame;
    config.applyTo(applied);
    Key key;
    for (const Argument &value : applied.values)
      appendConstant(key, value);
    for (auto [name, count] : kCounts)
      appendBytes(key, withDefaults(applied.options).*count);
    if (seen.emplace(key).second)
      candidates.push_back(&config);
  }
  if (candidates.empty())
    return kernel.unit.errorAt(kernel.function.location,
                               "the configurations of '" + kernel.function.name +
                                   "' have a pre_hook, which only Python can run; do its work "
                                   "before the launch, and give a configuration's values yourself");
  return candidates;
}

std::string Autotuner::cacheEntry() const {
  Result<std::string> fingerprint = kernel.unit.source->fingerprint(kernel.function.name);
  return "tuning " + kernel.function.name + " " + (fingerprint ? *fingerprint : "");
}

Result<std::vector<TuningChoice>> Autotuner::savedChoices() const {
  Result<std::vector<TuningChoice>> choices = std::vector<TuningChoice>();
  if (!file.empty())
    choices = readTuningFile(file);
  else if (std::optional<std::string> text = kernel.unit.cache.read(cacheEntry()))
    if (auto parsed = parseTuning(*text, "the cache"))
      choices = std::move(parsed);
  if (choices)
    std::erase_if(*choices, [&](const TuningChoice &choice) {
      return choice.kernel != kernel.function.name;
    });
  return choices;
}

Status Autotuner::save(const TuningChoice &choice) const {
  if (!file.empty())
    return updateTuningFile(file, choice);
  if (Result<std::vector<TuningChoice>> choices = savedChoices()) {
    std::erase_if(*choices, [&](const TuningChoice &old) { return old.answers(choice); });
    choices->push_back(choice);
    kernel.unit.cache.write(cacheEntry(), printTuning(std::move(*choices)));
  }
  return {};
}

Result<const Autotuner::Config *> Autotuner::recall(const TuningChoice &asked,
                                                    const Candidates &candidates) const {
  Result<std::vector<TuningChoice>> choices = savedChoices();
  if (!choices)
    return choices.error();
  for (const TuningChoice &choice : *choices) {
    for (const Config *config : candidates) {
      if (choice.answers(asked) && config->isRecordedIn(choice)) {
        report(TuningEvent::Kind::Recalled, *config, 0, 1, choice.milliseconds);
        return config;
      }
    }
  }
  return nullptr;
}

void Autotuner::report(TuningEvent::Kind kind, const Config &config, size_t index, size_t count,
                       double milliseconds, std::string reason) const {
  // Progress that cannot be shown is no reason to leave the caller's memory half restored.
  (void)notify(kernel.unit.options.onTuning, "onTuning",
               TuningEvent{kind, kernel.function.name, config.describe(), index, count,
                           milliseconds, std::move(reason)});
}

Result<std::vector<Autotuner::Trial>> Autotuner::compileAll(Device device, const Call &call,
                                                            const Frame &frame,
                                                            const Candidates &candidates,
                                                            Cause cause) {
  std::vector<Trial> trials;
  for (const Config *config : candidates) {
    Trial &trial = trials.emplace_back(Trial{config, frame});
    config->applyTo(trial.frame);
    // On this thread, because the heuristics may ask the caller for shapes.
    if (Status status = kernel.complete(call, trial.frame); !status)
      trial.variant = status.error();
  }
  parallelFor(trials.size(), [&](size_t i) {
    Trial &trial = trials[i];
    if (trial.variant)
      trial.variant = kernel.resolve(device, Call(), trial.frame, cause);
    if (trial.variant && cause == Cause::Prepare)
      if (Status status = (*trial.variant)->prepareFallback(); !status)
        trial.variant = status.error();
  });
  if (Status status = Interruption::check(); !status)
    return status.error();
  auto isDropped = [](const Trial &trial) { return !trial.variant; };
  if (llvm::all_of(trials, isDropped))
    return trials.front().variant.error();
  for (const auto &[index, trial] : llvm::enumerate(trials))
    if (isDropped(trial))
      report(TuningEvent::Kind::Dropped, *trial.config, index, trials.size(), 0,
             trial.variant.error().message());
  std::erase_if(trials, isDropped);
  return trials;
}

Result<std::string> Autotuner::saveBuffers(Snapshot &snapshot, const Call &call,
                                           std::span<const Trial> trials) const {
  using Use = Variant::Use;
  struct Saved {
    size_t parameter;
    Argument pointer;
    Use use = Use::Reads;
  };
  std::vector<Saved> buffers;
  for (const auto &[parameter, value] : llvm::enumerate(trials.front().frame.values))
    forEachPointer(value, [&, parameter = parameter](const Argument &pointer) {
      Saved &buffer = buffers.emplace_back(Saved{parameter, pointer});
      for (const Trial &trial : trials)
        buffer.use =
            std::max(buffer.use, (*trial.variant)->useOf(pointer.address(), trial.frame.values));
    });
  // Those that matter most get the room that there is.
  std::ranges::sort(buffers, std::greater(), [&](const Saved &buffer) {
    return std::pair<bool, Use>(isRestored[buffer.parameter], buffer.use);
  });
  for (const auto &[index, pointer, use] : buffers) {
    if (!isRestored[index] && use == Use::Reads)
      break;
    const frontend::ParameterInfo &parameter = kernel.function.parameters[index];
    std::optional<TensorInfo> tensor =
        call.describe ? call.describe(index, pointer.address()) : std::nullopt;
    Status saved = tensor ? snapshot.add(extentOf(pointer, *tensor), isRestored[index])
                          : Error("it needs its size: pass a Buffer or a Span, not a bare pointer");
    if (saved || (!isRestored[index] && use == Use::Overwrites))
      continue;
    std::string obstacle = "the autotuner must restore '" + parameter.name + "', but " +
                           (tensor ? "cannot copy it: " : "") + saved.error().message();
    if (isRestored[index])
      return kernel.unit.errorAt(parameter.location, obstacle);
    return obstacle;
  }
  return std::string();
}

Status Autotuner::race(const Stream &stream, GridFunction grid, const Call &call,
                       const Snapshot &snapshot, std::vector<Trial> &trials) {
  Result<Timer> timer = Timer::create(stream);
  if (!timer)
    return timer.error();
  auto time = [&](Trial &trial) -> Result<double> {
    Result<double> median =
        timer->median([&] { return snapshot.restore(/*onlyDeclared=*/true); },
                      [&] { return kernel.run(**trial.variant, stream, grid, call, trial.frame); },
                      kTrialMilliseconds);
    Status status = snapshot.restore(/*onlyDeclared=*/false);
    if (status)
      status = stream.synchronize();
    return median && !status ? status.error() : median;
  };

  for (const auto &[index, trial] : llvm::enumerate(trials)) {
    Result<double> median = time(trial);
    if (!median && median.error().kind() != Error::Kind::Resources)
      return median.error();
    trial.milliseconds = median ? *median : HUGE_VAL;
    report(median ? TuningEvent::Kind::Timed : TuningEvent::Kind::Dropped, *trial.config, index,
           trials.size(), median ? *median : 0, median ? "" : median.error().message());
    if (!median)
      trial.variant = median.error();
  }
  std::ranges::sort(trials, {}, &Trial::milliseconds);
  if (!trials.front().variant)
    return trials.front().variant.error();
  while (trials.size() > kFinalists ||
         trials.back().milliseconds > trials.front().milliseconds * kFinalistMargin)
    trials.pop_back();
  for (int round = 0; round < kFinalRounds && trials.size() > 1; ++round) {
    for (Trial &trial : trials) {
      Result<double> median = time(trial);
      if (!median)
        return median.error();
      trial.milliseconds = (trial.milliseconds * round + *median) / (round + 1);
    }
  }
  std::ranges::sort(trials, {}, &Trial::milliseconds);
  return {};
}

Result<Autotuner::Decision> Autotuner::decide(const Stream &stream, GridFunction grid,
                                              const Call &call, const Frame &frame,
                                              TuningChoice asked) {
  Result<Candidates> candidates = candidatesFor(call, frame);
  if (!candidates)
    return candidates.error();
  if (candidates->size() == 1)
    return Decision{candidates->front(), &guessed};
  Result<const Config *> saved = recall(asked, *candidates);
  if (!saved)
    return saved.error();

  if (*saved)
    latest = *saved;

  Device device = stream.device();
  bool isCapturing = stream.isCapturing();
  if (*saved || device.isSimulated() || kernel.unit.isFrozen() || isCapturing) {
    Candidates order = *candidates;
    for (const Config *preferred : {latest, *saved})
      if (llvm::is_contained(*candidates, preferred))
        order.insert(order.begin(), preferred);
    std::optional<Error> firstFailure;
    for (const Config *config : order) {
      Frame applied = frame;
      config->applyTo(applied);
      Result<Variant *> variant = kernel.resolve(device, call, applied, Cause::Launch);
      if (variant)
        return Decision{config, config == *saved ? &chosen : isCapturing ? nullptr : &guessed};
      if (!firstFailure)
        firstFailure = variant.error();
    }
    return firstFailure.value_or(Error("no configuration"));
  }

  Result<std::vector<Trial>> trials = compileAll(device, call, frame, *candidates, Cause::Tuning);
  if (!trials)
    return trials.error();
  Snapshot snapshot(stream);
  Result<std::string> obstacle = saveBuffers(snapshot, call, *trials);
  if (!obstacle)
    return obstacle.error();
  if (!obstacle->empty()) {
    const Config &first = *trials->front().config;
    report(TuningEvent::Kind::Chosen, first, 0, 1, 0, "nothing was timed: " + *obstacle);
    return Decision{&first, &guessed};
  }
  if (Status status = race(stream, grid, call, snapshot, *trials); !status)
    return status.error();
  const Trial &best = trials->front();
  latest = best.config;
  asked.values = best.config->values;
  asked.options = best.config->options;
  asked.milliseconds = best.milliseconds;
  Status kept = save(asked);
  report(TuningEvent::Kind::Chosen, *best.config, 0, 1, best.milliseconds,
         kept ? "" : "the choice was not saved: " + kept.error().message());
  return Decision{best.config, &chosen};
}

Status Autotuner::configure(const Stream &stream, GridFunction grid, const Call &call,
                            Frame &frame) {
  Result<Frame> keyed = keyFrame(call, frame);
  if (!keyed)
    return keyed.error();
  Key key;
  appendBytes(key, &stream.device().driver());
  for (auto [name, count] : kCounts)
    appendBytes(key, frame.options.*count);
  for (size_t i = 0; i < frame.values.size(); ++i) {
    const Argument &value = isTuned[i] ? frame.values[i] : keyed->values[i];
    appendConstant(key, isKey[i] || isTuned[i] || value.isPointer() ? value : Argument());
  }
  auto lookUp = [&] {
    std::shared_lock lock(tableMutex);
    const Config *timed = chosen.lookup(key);
    return timed ? timed : guessed.lookup(key);
  };

  const Config *config = lookUp();
  std::optional<Turn::Taken> turn;
  if (!config) {
    if (const Status &status = turn.emplace(tuningTurn).status(); !status)
      return status;
    config = lookUp();
  }
  if (!config) {
    Result<Decision> decision =
        decide(stream, grid, call, frame, question(stream.device(), frame, *keyed));
    if (!decision)
      return decision.error();
    if (Status status = Interruption::check(); !status)
      return status;
    config = decision->config;
    std::unique_lock lock(tableMutex);
    if (guessed.size() >= kMaxGuesses)
      guessed.clear();
    if (decision->table)
      (*decision->table)[key] = config;
  }
  config->applyTo(frame);
  return {};
}

Status Autotuner::prepare(Device device, const Call &call, const Frame &frame) {
  Result<Frame> keyed = keyFrame(call, frame);
  if (!keyed)
    return keyed.error();
  Result<Candidates> candidates = candidatesFor(call, frame);
  if (!candidates)
    return candidates.error();
  Result<const Config *> saved = recall(question(device, frame, *keyed), *candidates);
  if (!saved)
    return saved.error();
  auto trials =
      compileAll(device, call, frame, *saved ? Candidates{*saved} : *candidates, Cause::Prepare);
  return trials ? Status() : trials.error();
}

} // namespace nereid::jit
