#include "runtime/DeviceLog.h"

#include "runtime/Arguments.h"
#include "runtime/FloatFormat.h"
#include "runtime/Text.h"

#include <algorithm>
#include <array>
#include <map>

namespace nereid {
namespace {

using Records = std::vector<const DeviceLogRecord *>;

std::array<uint32_t, 3> programOrder(const DeviceLogRecord &record) {
  return {record.program[2], record.program[1], record.program[0]};
}

/// Threads append in any order. The n-th record of an element belongs to the n-th run of its
/// statement, and a run takes its place from its first element, so that loops read in sequence.
Records inSourceOrder(const Records &records) {
  using Key = std::array<uint32_t, 5>; // A program, a message, and an element or a run.
  std::map<Key, uint32_t> seen;
  std::map<Key, Records> runs;
  for (const DeviceLogRecord *record : records) {
    auto [z, y, x] = programOrder(*record);
    uint32_t run = seen[{z, y, x, record->message, record->element}]++;
    runs[{z, y, x, record->message, run}].push_back(record);
  }
  std::vector<const Records *> order;
  for (auto &[key, run] : runs) {
    std::ranges::sort(run, {}, &DeviceLogRecord::element);
    order.push_back(&run);
  }
  std::ranges::sort(order, {}, [](const Records *run) {
    return std::pair(programOrder(*run->front()), run->front());
  });
  Records sorted;
  for (const Records *run : order)
    sorted.insert(sorted.end(), run->begin(), run->end());
  return sorted;
}

template <class Range>
std::string tupleText(const Range &numbers) {
  return "(" + commaSeparated(numbers, [](uint32_t n) { return std::to_string(n); }) + ")";
}

std::string indexText(const DeviceMessage &message, uint32_t element) {
  std::vector<uint32_t> index(message.shape.size());
  for (size_t axis = index.size(); axis-- > 0; element /= message.shape[axis])
    index[axis] = element % message.shape[axis];
  return tupleText(index);
}

std::string valueText(const DeviceMessage &message, uint64_t bits) {
  if (message.hexadecimal)
    return hexText(bits, size_t{2} * sizeOf(message.type));
  if (message.type == ScalarType::F64)
    return floatText(decodeFloat(message.type, bits));
  if (isFloat(message.type))
    return floatText(static_cast<float>(decodeFloat(message.type, bits)));
  return isSignedInteger(message.type) ? std::to_string(signExtend(bits, message.type))
                                       : std::to_string(bits);
}

/// `pid (0, 1, 0) idx (2, 3) x: 1.5`
std::string printedLine(const DeviceMessage &message, const DeviceLogRecord &record) {
  std::string line = "pid " + tupleText(record.program);
  if (message.hasValue)
    line += " idx " + indexText(message, record.element);
  std::string_view text = message.text;
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find_last_not_of(message.hasValue ? ": " : " ") + 1);
  if (!text.empty())
    line += " " + std::string(text) + (message.hasValue ? ":" : "");
  if (message.hasValue)
    line += " " + valueText(message, record.bits);
  return line + "\n";
}

Error assertionError(const DeviceMessage &message, const DeviceLogRecord *record) {
  std::string text = message.location + ": error: assertion failed";
  if (record) {
    text += " in program " + tupleText(record->program);
    if (!message.shape.empty())
      text += " at element " + indexText(message, record->element);
  }
  return Error(message.text.empty() ? text : text + ": " + message.text, Error::Kind::Device);
}

} // namespace

void resetDeviceLog(void *memory, uint32_t capacity, FailedAssertion onFailure) {
  *static_cast<DeviceLogHeader *>(memory) = {0, capacity, 0,
                                             onFailure == FailedAssertion::Traps ? 1U : 0U};
}

Status reportDeviceLog(std::span<const DeviceMessage> messages, const void *memory,
                       uint32_t capacity, const PrintHandler &onPrint) {
  const auto *header = static_cast<const DeviceLogHeader *>(memory);
  Records records;
  for (const DeviceLogRecord &record :
       std::span(reinterpret_cast<const DeviceLogRecord *>(header + 1),
                 std::min(header->count, capacity)))
    if (record.message < messages.size())
      records.push_back(&record);

  std::string text;
  const DeviceLogRecord *failure = nullptr;
  for (const DeviceLogRecord *record : inSourceOrder(records)) {
    const DeviceMessage &message = messages[record->message];
    if (!message.isAssertion)
      text += printedLine(message, *record);
    else if (!failure)
      failure = record;
  }
  if (!text.empty() && header->count > capacity)
    text += "... and " + std::to_string(header->count - capacity) + " more lines\n";
  if (!text.empty() && onPrint)
    onPrint(text);

  if (failure)
    return assertionError(messages[failure->message], failure);
  if (header->failedAssertion != 0 && header->failedAssertion <= messages.size())
    return assertionError(messages[header->failedAssertion - 1], nullptr);
  return {};
}

} // namespace nereid
