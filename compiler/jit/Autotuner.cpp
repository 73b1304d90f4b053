#include "compiler/jit/Autotuner.h"

#include "compiler/jit/Parallel.h"
#include "runtime/tuning/Race.h"

#include <llvm/ADT/STLExtras.h>

namespace nereid::jit {
namespace {

using Cause = CompileEvent::Cause;

/// A server meets endless keys, and one that was never timed is cheap to decide again.
constexpr size_t kMaxGuesses = 4096;

std::string spell(const Argument &value) {
  Result<SignatureEntry> entry = toConstant(value);
  return entry ? entry->str() : "?";
}

} // namespace

std::string tuningFileOf(const Unit &unit) {
  const char *named = std::getenv("NEREID_TUNING_FILE");
  return named && unit.options.tuningFile.empty() ? named : unit.options.tuningFile;
}

Autotuner::Autotuner(Dispatcher &kernel, std::unique_ptr<Configurations> read)
    : configurations(std::move(read)), kernel(kernel), file(tuningFileOf(kernel.unit)) {
  for (const auto &[index, parameter] : llvm::enumerate(kernel.function.parameters))
    keyNeedsHeuristics |= configurations->roleOf(index).isKey &&
                          llvm::is_contained(kernel.function.heuristics, parameter.name);
}

Result<std::unique_ptr<Autotuner>> Autotuner::create(Dispatcher &kernel, const Target *target) {
  Result<std::unique_ptr<Configurations>> read = Configurations::read(kernel, target);
  if (!read)
    return read.error();
  return std::unique_ptr<Autotuner>(new Autotuner(kernel, std::move(*read)));
}

Result<Frame> Autotuner::keyFrame(const Call &call, const Frame &frame) {
  Frame keyed = frame;
  if (keyNeedsHeuristics && !call.tuningHost) {
    configurations->declared().front()->applyTo(keyed);
    if (Status status = kernel.complete(call, keyed); !status)
      return status.error();
  }
  return keyed;
}

Argument Autotuner::keyValue(size_t parameter, const Frame &frame, const Frame &keyed) const {
  const Configurations::Role &role = configurations->roleOf(parameter);
  const Argument &value = (role.isTuned ? frame : keyed).values[parameter];
  return role.isKey || role.isTuned || value.isPointer() ? value : Argument::unspecified();
}

TuningChoice Autotuner::question(Device device, const Frame &frame, const Frame &keyed) const {
  TuningChoice asked{device.properties().name, device.properties().target, kernel.function.name};
  for (size_t i = 0; i < frame.values.size(); ++i)
    if (Argument value = keyValue(i, frame, keyed); !isUnspecified(value))
      asked.key[kernel.function.parameters[i].name] = spell(value);
  for (auto [name, count] : kCounts)
    if (frame.options.*count != 0)
      asked.key[name] = std::to_string(frame.options.*count);
  return asked;
}

Result<Autotuner::Candidates> Autotuner::candidatesFor(const Call &call, const Frame &frame) const {
  Configurations::List kept;
  if (call.tuningHost) {
    Result<std::vector<Configuration>> given = call.tuningHost->configurations();
    if (!given)
      return given.error();
    for (const Configuration &each : *given) {
      Result<const Config *> config = configurations->intern(each);
      if (!config)
        return config.error();
      kept.push_back(*config);
    }
  } else {
    Result<const Configurations::List *> pruned = configurations->keptFor(call, frame);
    if (!pruned)
      return pruned.error();
    kept = **pruned;
  }
  Result<std::vector<size_t>> places =
      configurations->narrow(kept, frame, /*canRunHooks=*/call.tuningHost != nullptr);
  if (!places)
    return places.error();
  Candidates candidates;
  for (size_t place : *places)
    candidates.push_back({kept[place], place});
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

Result<Autotuner::Candidate> Autotuner::recall(const TuningChoice &asked,
                                               const Candidates &candidates) const {
  Result<std::vector<TuningChoice>> choices = savedChoices();
  if (!choices)
    return choices.error();
  for (const TuningChoice &choice : *choices) {
    for (Candidate candidate : candidates) {
      if (choice.answers(asked) && candidate.config->isRecordedIn(choice)) {
        report(TuningEvent::Kind::Recalled, *candidate.config, 0, 1, choice.milliseconds);
        return candidate;
      }
    }
  }
  return Candidate();
}

void Autotuner::report(TuningEvent::Kind kind, const Config &config, size_t index, size_t count,
                       double milliseconds, std::string reason) const {
  // Progress that cannot be shown is no reason to leave the caller's memory half restored.
  (void)notify(kernel.unit.options.onTuning, "onTuning",
               TuningEvent{kind, kernel.function.name, config.describe(), index, count,
                           milliseconds, std::move(reason)});
}

Result<Call> Autotuner::apply(Device device, Candidate candidate, Purpose purpose, const Call &call,
                              Frame &frame) const {
  if (!call.tuningHost) {
    candidate.config->applyTo(frame);
    return call;
  }
  Result<Call> made = call.tuningHost->begin(candidate.place, purpose);
  if (Status status = made ? kernel.bind(device, *made, frame) : Status(); !status)
    return status.error();
  return made;
}

Result<Autotuner::Trial> Autotuner::firstUsable(Device device, const Call &call, const Frame &frame,
                                                const Candidates &order) {
  std::optional<Error> firstFailure;
  for (Candidate candidate : order) {
    Frame applied = frame;
    Result<Call> made = apply(device, candidate, Purpose::Launch, call, applied);
    if (!made)
      return made.error();
    Result<Variant *> variant = kernel.resolve(device, *made, applied, Cause::Launch);
    if (variant)
      return Trial{candidate, std::move(applied), *made, variant};
    if (Status status = Interruption::check(); !status)
      return status.error();
    firstFailure = firstFailure.value_or(variant.error());
  }
  return firstFailure.value_or(Error("there is no candidate", Error::Kind::Internal));
}

Result<std::vector<Autotuner::Trial>> Autotuner::compileAll(Device device, const Call &call,
                                                            const Frame &frame,
                                                            const Candidates &candidates,
                                                            Cause cause) {
  std::vector<Trial> trials;
  for (Candidate candidate : candidates) {
    Trial &trial = trials.emplace_back(Trial{candidate, frame});
    Result<Call> made = apply(device, candidate, Purpose::Compile, call, trial.frame);
    if (!made)
      return made.error();
    trial.call = *made;
    // On this thread, because the heuristics may ask the caller for shapes.
    if (Status status = kernel.complete(trial.call, trial.frame); !status)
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
      report(TuningEvent::Kind::Dropped, *trial.candidate.config, index, trials.size(), 0,
             trial.variant.error().message());
  std::erase_if(trials, isDropped);
  return trials;
}

Result<std::string> Autotuner::saveBuffers(Snapshot &snapshot,
                                           std::span<const Trial> trials) const {
  using Use = Variant::Use;
  const Call &call = trials.front().call;
  auto isRestored = [&](size_t parameter) { return configurations->roleOf(parameter).isRestored; };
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
    return std::pair<bool, Use>(isRestored(buffer.parameter), buffer.use);
  });
  for (const auto &[index, pointer, use] : buffers) {
    if (!isRestored(index) && use == Use::Reads)
      break;
    const frontend::ParameterInfo &parameter = kernel.function.parameters[index];
    std::optional<TensorInfo> tensor =
        call.describe ? call.describe(index, pointer.address()) : std::nullopt;
    Status saved = tensor ? snapshot.add(extentOf(pointer, *tensor), isRestored(index))
                          : Error("it needs its size: pass a Buffer or a Span, not a bare pointer");
    if (saved || (!isRestored(index) && use == Use::Overwrites))
      continue;
    std::string obstacle = "the autotuner must restore '" + parameter.name + "', but " +
                           (tensor ? "cannot copy it: " : "") + saved.error().message();
    if (isRestored(index))
      return kernel.unit.errorAt(parameter.location, obstacle);
    return obstacle;
  }
  return std::string();
}

Result<std::pair<Autotuner::Candidate, double>> Autotuner::race(const Stream &stream,
                                                                GridFunction grid, const Call &call,
                                                                const Snapshot &snapshot,
                                                                std::vector<Trial> &trials) {
  TuningHost *host = call.tuningHost;
  Race race{.count = trials.size()};
  race.setUp = [&](size_t i) -> Status {
    if (Status status = snapshot.restore(/*onlyDeclared=*/true); !status || !host)
      return status;
    Trial &trial = trials[i];
    Result<Call> made = apply(stream.device(), trial.candidate, Purpose::Trial, call, trial.frame);
    if (!made)
      return made.error();
    trial.call = *made;
    trial.variant = kernel.resolve(stream.device(), trial.call, trial.frame, Cause::Tuning);
    return {};
  };
  race.run = [&](size_t i) {
    const Trial &trial = trials[i];
    Status status = trial.variant
                        ? kernel.run(**trial.variant, stream, grid, trial.call, trial.frame)
                        : trial.variant.error();
    Status ended = host ? host->endTrial(trial.candidate.place, status) : Status();
    return ended ? status : ended;
  };
  race.cleanUp = [&] { return snapshot.restore(/*onlyDeclared=*/false); };
  race.report = [&](size_t i, const Result<double> &median) {
    report(median ? TuningEvent::Kind::Timed : TuningEvent::Kind::Dropped,
           *trials[i].candidate.config, i, trials.size(), median ? *median : 0,
           median ? "" : median.error().message());
  };
  Result<std::vector<Standing>> standings = runRace(stream, race);
  if (!standings)
    return standings.error();
  return std::pair(trials[standings->front().way].candidate, standings->front().milliseconds);
}

Result<Autotuner::Decision> Autotuner::decide(const Stream &stream, GridFunction grid,
                                              const Call &call, const Frame &frame,
                                              TuningChoice asked) {
  Device device = stream.device();
  auto settleOn = [&](const Candidates &order, Table *table) -> Result<Decision> {
    Result<Trial> trial = firstUsable(device, call, frame, order);
    if (!trial)
      return trial.error();
    return Decision{std::move(*trial), table};
  };
  Result<Candidates> candidates = candidatesFor(call, frame);
  if (!candidates)
    return candidates.error();
  if (candidates->size() == 1)
    return settleOn(*candidates, &guessed);
  Result<Candidate> saved = recall(asked, *candidates);
  if (!saved)
    return saved.error();
  if (saved->config)
    latest = saved->config;

  bool isCapturing = stream.isCapturing();
  if (saved->config || device.isSimulated() || kernel.unit.isFrozen() || isCapturing) {
    auto preferred = std::ranges::find(*candidates, latest, &Candidate::config);
    if (preferred != candidates->end())
      std::rotate(candidates->begin(), preferred, preferred + 1);
    Result<Decision> decision = settleOn(*candidates, isCapturing ? nullptr : &guessed);
    if (decision && decision->trial.candidate.config == saved->config)
      decision->table = &chosen;
    return decision;
  }

  Result<std::vector<Trial>> trials = compileAll(device, call, frame, *candidates, Cause::Tuning);
  if (!trials)
    return trials.error();
  Snapshot snapshot(stream);
  Result<std::string> obstacle = saveBuffers(snapshot, *trials);
  if (!obstacle)
    return obstacle.error();
  if (!obstacle->empty()) {
    Candidate first = trials->front().candidate;
    report(TuningEvent::Kind::Chosen, *first.config, 0, 1, 0, "nothing was timed: " + *obstacle);
    return settleOn({first}, &guessed);
  }
  Result<std::pair<Candidate, double>> winner = race(stream, grid, call, snapshot, *trials);
  if (!winner)
    return winner.error();
  latest = winner->first.config;
  asked.values = latest->values;
  asked.options = latest->options;
  asked.milliseconds = winner->second;
  Status kept = save(asked);
  report(TuningEvent::Kind::Chosen, *latest, 0, 1, asked.milliseconds,
         kept ? "" : "the choice was not saved: " + kept.error().message());
  return settleOn({winner->first}, &chosen);
}

Result<Call> Autotuner::configure(const Stream &stream, GridFunction grid, const Call &call,
                                  Frame &frame) {
  Result<Frame> keyed = keyFrame(call, frame);
  if (!keyed)
    return keyed.error();
  // A pruner may read more than the key, so a choice holds only for the list that it came from.
  Result<const Configurations::List *> kept =
      call.tuningHost ? nullptr : configurations->keptFor(call, frame);
  if (!kept)
    return kept.error();
  Key key;
  appendBytes(key, *kept);
  appendBytes(key, call.tuningHost ? call.tuningHost->identity() : 0);
  appendBytes(key, &stream.device().driver());
  for (auto [name, count] : kCounts)
    appendBytes(key, frame.options.*count);
  for (size_t i = 0; i < frame.values.size(); ++i)
    appendConstant(key, keyValue(i, frame, *keyed));
  auto lookUp = [&] {
    std::shared_lock lock(tableMutex);
    Candidate timed = chosen.lookup(key);
    return timed.config ? timed : guessed.lookup(key);
  };

  Candidate known = lookUp();
  if (!known.config) {
    Turn::Taken turn(tuningTurn);
    if (!turn.status())
      return turn.status().error();
    if (known = lookUp(); !known.config) {
      Result<Decision> decision =
          decide(stream, grid, call, frame, question(stream.device(), frame, *keyed));
      if (Status status = decision ? Interruption::check() : decision.error(); !status)
        return status.error();
      std::unique_lock lock(tableMutex);
      if (guessed.size() >= kMaxGuesses)
        guessed.clear();
      if (decision->table)
        (*decision->table)[key] = decision->trial.candidate;
      frame = std::move(decision->trial.frame);
      return decision->trial.call;
    }
  }
  return apply(stream.device(), known, Purpose::Launch, call, frame);
}

Status Autotuner::prepare(Device device, const Call &call, const Frame &frame) {
  Result<Frame> keyed = keyFrame(call, frame);
  if (!keyed)
    return keyed.error();
  Result<Candidates> candidates = candidatesFor(call, frame);
  if (!candidates)
    return candidates.error();
  Result<Candidate> saved = recall(question(device, frame, *keyed), *candidates);
  if (!saved)
    return saved.error();
  auto trials = compileAll(device, call, frame, saved->config ? Candidates{*saved} : *candidates,
                           Cause::Prepare);
  return trials ? Status() : trials.error();
}

} // namespace nereid::jit
