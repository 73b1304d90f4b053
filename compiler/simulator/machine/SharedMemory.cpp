#include "compiler/simulator/machine/SharedMemory.h"

#include <cstring>

namespace nereid::simulator {

SharedMemory::SharedMemory(uint32_t size, uint32_t granule)
    : shift(std::countr_zero(granule)), data(size), cells((size + granule - 1) / granule) {}

void SharedMemory::reset() {
  std::ranges::fill(data, static_cast<std::byte>(kPoison));
  std::ranges::fill(cells, Cell{});
  columnAgents.clear();
}

unsigned SharedMemory::columnOf(Agent agent) {
  size_t column = std::ranges::find(columnAgents, agent) - columnAgents.begin();
  if (column == columnAgents.size())
    columnAgents.push_back(agent);
  if (column == columns.size())
    columns.push_back(std::make_unique_for_overwrite<Stamp[]>(cells.size()));
  return column;
}

template <class Predicate>
const Stamp *SharedMemory::findVisitor(uint32_t index, Predicate predicate) const {
  const Columns &visitors = cells[index].visitors;
  for (size_t word = 0; word < visitors.size(); ++word)
    for (unsigned bit : Lanes{visitors[word]})
      if (const Stamp &stamp = columns[word * kMaxLanes + bit][index]; predicate(stamp))
        return &stamp;
  return nullptr;
}

inline void SharedMemory::visit(const Accessor &accessor, unsigned column, uint32_t index) {
  Mask &visitors = cells[index].visitors[column / kMaxLanes];
  Stamp &slot = columns[column][index];
  Stamp stamp = accessor.stamp;
  if (hasLane(visitors, column % kMaxLanes) && !accessor.follows(slot)) {
    stamp.lane = kManyLanes;
    stamp.time = std::max(stamp.time, slot.time);
  }
  visitors |= Mask{1} << column % kMaxLanes;
  slot = stamp;
}

std::optional<Conflict> SharedMemory::read(const Accessor &accessor, uint32_t offset, uint32_t size,
                                           void *to) {
  unsigned column = columnOf(accessor.stamp.agent);
  auto sees = [&](Stamp earlier) {
    return accessor.follows(earlier) &&
           (!accessor.usesAsyncProxy || accessor.knowledge->fenced.covers(earlier));
  };
  for (uint32_t index = offset >> shift; index < (offset + size) >> shift; ++index) {
    Stamp writer = cells[index].writer;
    if (!sees(writer) && !findVisitor(index, sees))
      return Conflict{accessor.follows(writer) ? Conflict::Kind::MissingProxyFence
                                               : Conflict::Kind::Write,
                      writer};
    visit(accessor, column, index);
  }
  std::memcpy(to, &data[offset], size);
  return std::nullopt;
}

std::optional<Conflict> SharedMemory::write(const Accessor &accessor, uint32_t offset,
                                            uint32_t size, const void *from) {
  const auto *source = static_cast<const std::byte *>(from);
  uint32_t granule = 1U << shift;
  for (uint32_t done = 0; done < size; done += granule) {
    uint32_t index = (offset + done) >> shift;
    Cell &cell = cells[index];
    bool repeats = cell.writer.time != 0 && !accessor.usesAsyncProxy;
    for (uint32_t byte = done; repeats && byte < done + granule; ++byte)
      repeats = source[byte] == data[offset + byte];

    auto isOvertaken = [&](Stamp it) {
      return it.agent < accessor.overtakes && accessor.follows(it) &&
             !accessor.knowledge->fenced.covers(it);
    };
    if (const Stamp *read = accessor.overtakes != 0 ? findVisitor(index, isOvertaken) : nullptr)
      return Conflict{Conflict::Kind::Overtaken, *read};

    const Stamp *visitor = findVisitor(index, [&](Stamp it) { return !accessor.follows(it); });
    if (!visitor && accessor.follows(cell.writer))
      cell = {accessor.stamp, {}};
    else if (repeats)
      visit(accessor, columnOf(accessor.stamp.agent), index);
    else if (!accessor.follows(cell.writer))
      return Conflict{Conflict::Kind::Write, cell.writer};
    else
      return Conflict{Conflict::Kind::Access, *visitor};
  }
  std::memcpy(&data[offset], source, size);
  return std::nullopt;
}

} // namespace nereid::simulator
