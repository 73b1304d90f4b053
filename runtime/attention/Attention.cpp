// The public handle, and the tilings that it races.
#include "runtime/attention/Engine.h"
#include "runtime/tuning/Race.h"

#include <algorithm>

namespace nereid::attention {
namespace {

Result<Schedule> scheduleOn(Device device, const Engine &engine, const Task &task,
                            std::byte *workspace) {
  const DeviceProperties &properties = device.properties();
  Result<const Target *> target = findTarget(properties.target);
  if (!target)
    return Error("Nereid has no target for " + properties.name, Error::Kind::Device);
  return makeSchedule(engine,
                      {*target, std::max(properties.computeUnits, 1U), device.isSimulated()}, task,
                      workspace);
}

std::vector<std::pair<Tiled, Tiling *>> tilingsOf(const Engine &engine, const Target &target,
                                                  Task &task) {
  if (auto *forward = std::get_if<Forward>(&task))
    return {{Tiled::Forward, &forward->tiling}};
  auto *backward = std::get_if<Backward>(&task);
  if (backward && takesOnePass(engine, target, *backward))
    return {{Tiled::BackwardAtOnce, &backward->keyTiling}};
  if (backward)
    return {{Tiled::BackwardQueries, &backward->queryTiling},
            {Tiled::BackwardKeys, &backward->keyTiling}};
  if (auto *decode = std::get_if<Decode>(&task))
    return {{Tiled::Decode, &decode->tiling}};
  if (auto *serve = std::get_if<Serve>(&task))
    return {{Tiled::Serve, &serve->tiling}};
  return {};
}

/// Halves and doubles the side that a program loops along, and the waves with the rows they own.
std::vector<Tiling> neighboursOf(const Tiling &start, Tiled kernel) {
  auto rows = &Tiling::queries, columns = &Tiling::keys;
  if (ownsKeys(kernel))
    std::swap(rows, columns);
  std::vector<Tiling> all;
  for (unsigned waves : {start.waves, start.waves / 2, start.waves * 2})
    for (unsigned side : {start.*columns, start.*columns / 2, start.*columns * 2})
      for (unsigned stages : {start.stages, start.stages + 1}) {
        Tiling tiling{start.queries, start.keys, waves, stages};
        tiling.*columns = side;
        if (kernel != Tiled::Decode)
          tiling.*rows = start.*rows * waves / start.waves;
        if (waves > 0 && tiling.*rows > 0)
          all.push_back(tiling);
      }
  return all;
}

/// Sets `tiling`, which is part of `task`. A candidate that does not fit the chip is dropped.
Status tuneKernel(const Stream &stream, const Attention &attention, const Task &task, Tiled kernel,
                  Tiling &tiling, std::vector<Trial> &trials) {
  Device device = stream.device();
  const Engine &engine = attention.engine();
  Tiling best = chooseTiling(engine, kernel, **findTarget(device.properties().target),
                             Work::of(engine, task), tiling);
  std::vector<Tiling> candidates;
  size_t bytes = 1;
  for (const Tiling &candidate : neighboursOf(best, kernel)) {
    tiling = candidate;
    if (Result<size_t> needed = attention.workspaceBytes(device, task)) {
      bytes = std::max(bytes, *needed);
      candidates.push_back(candidate);
    }
  }
  tiling = best;
  Result<Memory> workspace = Memory::allocate(device, bytes);
  if (!workspace)
    return workspace.error();

  std::vector<Schedule> schedules;
  std::vector<Launch> launches;
  for (const Tiling &candidate : candidates) {
    tiling = candidate;
    schedules.push_back(
        *scheduleOn(device, engine, task, static_cast<std::byte *>(workspace->data())));
    std::ranges::copy(schedules.back().launches, std::back_inserter(launches));
  }
  tiling = best;
  engine.prepare(device, launches);
  auto run = [&](size_t i) -> Status {
    Status status = engine.run(stream, schedules[i].launches, {}, {});
    // Only the default's failure is the caller's fault.
    if (status || i == 0 || status.error().kind() != Error::Kind::Input)
      return status;
    return Error(status.error().message(), Error::Kind::Resources);
  };
  Result<std::vector<Standing>> standings = runRace(stream, {candidates.size(), run});
  if (!standings)
    return standings.error();
  for (auto [way, milliseconds] : *standings)
    trials.push_back({std::string(nameOf(kernel)), candidates[way], milliseconds});
  tiling = candidates[standings->front().way];
  return {};
}

} // namespace

bool Attention::hasSoftmax() const { return !state->has(Activation); }

Result<size_t> Attention::workspaceBytes(Device device, const Task &task) const {
  Result<Schedule> schedule = scheduleOn(device, *state, task, nullptr);
  if (!schedule)
    return schedule.error();
  return schedule->workspaceBytes;
}

Status Attention::run(const Stream &stream, const Task &task, std::span<std::byte> workspace,
                      std::span<const std::span<std::byte>> reachable,
                      std::span<const void *const> readOnly) const {
  Result<Schedule> schedule = scheduleOn(stream.device(), *state, task, workspace.data());
  if (!schedule)
    return schedule.error();
  if (workspace.size() < schedule->workspaceBytes)
    return Error("the workspace has " + std::to_string(workspace.size()) + " bytes, but " +
                 std::to_string(schedule->workspaceBytes) + " are needed");
  return state->run(stream, schedule->launches, reachable, readOnly);
}

Status Attention::run(const Stream &stream, const Task &task) const {
  Result<size_t> bytes = workspaceBytes(stream.device(), task);
  Result<Memory> memory =
      bytes ? Memory::allocate(stream.device(), std::max<size_t>(*bytes, 1)) : bytes.error();
  if (!memory)
    return memory.error();
  Status queued = run(stream, task, {static_cast<std::byte *>(memory->data()), *bytes});
  Status finished = stream.synchronize();
  return queued ? finished : queued;
}

Result<std::vector<Trial>> Attention::tune(const Stream &stream, Task &task) const {
  if (stream.device().isSimulated())
    return Error("tuning needs a GPU: the simulator says nothing about speed");
  if (Result<size_t> valid = workspaceBytes(stream.device(), task); !valid)
    return valid.error();
  std::vector<Trial> trials;
  const Target &target = **findTarget(stream.device().properties().target);
  for (auto [kernel, tiling] : tilingsOf(*state, target, task))
    if (Status status = tuneKernel(stream, *this, task, kernel, *tiling, trials); !status)
      return status.error();
  return trials;
}

} // namespace nereid::attention
