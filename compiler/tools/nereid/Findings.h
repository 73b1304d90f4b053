// Messages that several targets may give, each kept once.
#pragma once

#include "compiler/tools/nereid/Text.h"

#include <algorithm>

namespace nereid::cli {

class Findings {
public:
  void add(const std::string &message, const std::string &target) {
    auto found = std::ranges::find(entries, message, &Entry::message);
    Entry &entry = found == entries.end() ? entries.emplace_back(Entry{message, {}}) : *found;
    if (std::ranges::count(entry.targets, target) == 0)
      entry.targets.push_back(target);
  }

  bool empty() const { return entries.empty(); }

  /// Names the targets at the end of a message's first line, unless all `targetCount` gave it.
  std::string format(size_t targetCount) const {
    std::string text;
    for (auto [message, targets] : entries) {
      if (targets.size() < targetCount)
        message.insert(std::min(message.find('\n'), message.size()), " [" + join(targets) + "]");
      text += message + "\n";
    }
    return text;
  }

private:
  struct Entry {
    std::string message;
    std::vector<std::string> targets;
  };
  std::vector<Entry> entries;
};

} // namespace nereid::cli
