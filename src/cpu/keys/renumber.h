// Numbering the few keys that are in use among very many, so that a small table serves.
#pragma once

#include <optional>

#include "cpu/keys/sample.h"

namespace keyfold::cpu {

struct Renumbered {
  Ids ids;   ///< Each position's number. Which key gets which varies from run to run.
  Ids keys;  ///< Each number's key.
};

/// Whether that pays for so many ids below `limit`, if few keys turn out to be in use.
bool may_renumber(int64_t ids, int64_t limit);

/// Nothing if too many keys are in use. The ids' limit fits 31 bits.
std::optional<Renumbered> try_renumber(const Ids& ids);

/// Keys that are their own numbers, if the sampled ones are all low. This reads no id, so reading
/// them later throws IndexError if the guess was wrong.
std::optional<Renumbered> guess_low_keys(const Ids& ids, const KeySample& sample);

}  // namespace keyfold::cpu
