// What the larger examples share: exiting on an error, test data, and a measure of error.
#pragma once

#include <nereid/nereid.h>

#include <cmath>
#include <cstdio>
#include <random>

inline void orExit(const nereid::Status &status) {
  if (status)
    return;
  std::fprintf(stderr, "%s\n", status.error().message().c_str());
  std::exit(1);
}

template <class T>
T orExit(nereid::Result<T> result) {
  if (!result)
    orExit(nereid::Status(result.error()));
  return std::move(*result);
}

inline std::vector<nereid::Half> randomHalves(size_t count, unsigned seed, float deviation = 1) {
  std::minstd_rand engine(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<nereid::Half> values(count);
  for (nereid::Half &value : values)
    value = normal(engine);
  return values;
}

/// The norm of the difference over the norm of `want`.
inline double relativeError(std::span<const nereid::Half> got, std::span<const double> want) {
  double difference = 0, norm = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    difference += std::pow(got[i] - want[i], 2);
    norm += want[i] * want[i];
  }
  return std::sqrt(difference / norm);
}
