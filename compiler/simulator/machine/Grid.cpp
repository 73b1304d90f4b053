// Runs the programs of a launch in order, and knows the memory that they may touch.
#include "compiler/simulator/machine/Machine.h"

#include <nereid/interruption.h>

#include <cfenv>
#include <cstring>

namespace nereid::simulator {
namespace {

Word addressOf(const void *pointer) { return reinterpret_cast<uintptr_t>(pointer); }

std::string position(const std::string &file, unsigned line, unsigned column) {
  return file.empty() ? ""
                      : file + ":" + std::to_string(line) + ":" + std::to_string(column) + ": ";
}

} // namespace

std::string Fault::text() const { return position(file, line, column) + "error: " + message; }

Fault Code::fault(Fault::Kind kind, uint32_t site, std::string message) const {
  const Site &place = sites[site];
  return {kind, files[place.file], place.line, place.column, std::move(message)};
}

std::string Code::note(uint32_t site, const std::string &message) const {
  const Site &place = sites[site];
  return "\n" + position(files[place.file], place.line, place.column) + "note: " + message;
}

Grid::Grid(const Code &code, const Launch &launch) : code(code), launch(launch) {
  for (const Allocation &allocation : launch.allocations)
    ranges.push_back(
        {addressOf(allocation.base), allocation.size, !allocation.isReadOnly, allocation.name});
  for (const std::vector<std::byte> &table : code.tables)
    ranges.push_back({addressOf(table.data()), table.size(), false, {}});
  for (const std::vector<std::byte> &variable : code.variables)
    ranges.push_back({addressOf(variable.data()), variable.size(), true, {}});
  for (size_t index = 0; index < code.parameters.size(); ++index) {
    const Parameter &parameter = code.parameters[index];
    Word &value = arguments.emplace_back();
    if (parameter.byAddress) {
      value = addressOf(launch.parameters[index]);
      ranges.push_back({value, parameter.bytes, false, {}});
    } else {
      std::memcpy(&value, launch.parameters[index], parameter.bytes);
    }
  }
}

std::byte *Grid::search(Word address, Word bytes, bool writes) {
  for (const Range &range : ranges) {
    if (!range.holds(address, bytes) || (writes && !range.writable))
      continue;
    recent = range;
    return find(address, bytes, writes);
  }
  return nullptr;
}

std::string Grid::locate(Word address, uint32_t site) const {
  std::optional<uint32_t> origin = code.sites[site].origin;
  Word start = origin ? arguments[*origin] : address;
  const Range *home = nullptr;
  // The end of one allocation may be the start of the next.
  for (Word bytes : {1, 0})
    for (const Range &range : ranges)
      if (!home && range.holds(start, bytes))
        home = &range;
  if (!home)
    return "address " + std::to_string(address) + ", which is in no allocation of the launch";
  std::string_view name = home->name.empty() && origin ? code.parameters[*origin].name : home->name;
  return "byte " + std::to_string(static_cast<int64_t>(address - home->begin)) + " of " +
         (name.empty() ? "an allocation" : "'" + std::string(name) + "'") + ", which has " +
         std::to_string(home->size) + " bytes";
}

/// One program runs at a time, and the next starts early only if those that run seem to wait for
/// it.
void Grid::run() {
  auto [columns, rows, layers] = launch.grid;
  std::array<uint32_t, 3> next{0, 0, columns == 0 || rows == 0 ? layers : 0};
  std::vector<std::unique_ptr<Block>> resident;
  std::unique_ptr<Block> spare;
  bool allStuck = false;

  while (next[2] < layers || !resident.empty()) {
    if (Status status = Interruption::check(); !status) {
      fault = Fault{.kind = Fault::Kind::Interrupted, .message = status.error().message()};
      return;
    }
    if (next[2] < layers && resident.size() < kMaxResidentPrograms &&
        (launch.cooperative ||
         std::ranges::all_of(resident, [](const auto &block) { return block->polled; }))) {
      resident.push_back(spare ? std::exchange(spare, nullptr) : std::make_unique<Block>(*this));
      resident.back()->start(next);
      if (++next[0] == columns)
        next = next[1] + 1 == rows ? std::array{0U, 0U, next[2] + 1}
                                   : std::array{0U, next[1] + 1, next[2]};
    } else if (allStuck) {
      return resident.front()->reportStuck();
    }

    allStuck = true;
    uint64_t before = version;
    for (std::unique_ptr<Block> &block : resident) {
      Block::State state = block->runSlice();
      if (state == Block::State::Faulted)
        return;
      allStuck &= state == Block::State::Running && block->isStuck() && version == before;
      if (state == Block::State::Ended)
        spare = std::exchange(block, nullptr);
    }
    std::erase(resident, nullptr);
  }
}

std::optional<Fault> Program::launch(const Launch &launch) const {
  if (launch.parameters.size() != code->parameters.size())
    return code->fault(Fault::Kind::Illegal, 0,
                       "the kernel takes " + std::to_string(code->parameters.size()) +
                           " parameters, but the launch passes " +
                           std::to_string(launch.parameters.size()));
  std::optional<Turn::Taken> turn;
  if (!code->variables.empty()) {
    if (const Status &status = turn.emplace(code->variablesTurn).status(); !status)
      return Fault{.kind = Fault::Kind::Interrupted, .message = status.error().message()};
    // On a GPU a fault ends the context, so no later launch would see them half used.
    if (std::exchange(code->areVariablesStale, true))
      for (std::vector<std::byte> &variable : code->variables)
        std::ranges::fill(variable, std::byte{});
  }
  // The host application may flush denormals or round in another direction.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);
  Grid grid(*code, launch);
  grid.run();
  std::fesetenv(&environment);
  if (turn)
    code->areVariablesStale = grid.fault.has_value();
  return std::move(grid.fault);
}

} // namespace nereid::simulator
