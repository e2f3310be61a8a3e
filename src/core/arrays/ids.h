// Indices as users give them, and the one rule that turns each into a key.
#pragma once

#include <string_view>
#include <type_traits>

#include "core/portable.h"
#include "keyfold/tensor.h"

namespace keyfold {

inline constexpr int64_t kDropped = -1;
inline constexpr int64_t kRejected = -2;

/// Ids in [low, low + limit) become the keys [0, limit).
struct IdRule {
  int64_t limit = 0;
  int64_t low = 0;
  bool wrap = false;        ///< An id in [-limit, 0) counts from the end. Needs low == 0.
  bool drop_below = false;  ///< Ids outside the range are dropped on this side, else rejected.
  bool drop_above = false;
  bool offers_drop = false;  ///< The operator takes `invalid`, so its error may name that.

  /// A key, kDropped or kRejected.
  template <class Id>
  KEYFOLD_PORTABLE int64_t key(Id id) const {
    auto value = static_cast<int64_t>(id);  // NOLINT(bugprone-signed-char-misuse)
    const bool past_int64 = std::is_unsigned_v<Id> && value < 0;
    if (!past_int64) {
      if (wrap && value < 0) value += limit;
      if (value < low) return drop_below ? kDropped : kRejected;
      const uint64_t offset = static_cast<uint64_t>(value) - static_cast<uint64_t>(low);
      if (offset < static_cast<uint64_t>(limit)) return static_cast<int64_t>(offset);
    }
    return drop_above ? kDropped : kRejected;
  }
};

/// What an IndexError calls an array of indices.
struct IdLabel {
  const char* argument = "ids";
  Shape shape;  ///< As the user gave it, so that the error shows the user's coordinates.
};

struct Ids {
  Tensor values;  ///< A vector of any integer type and stride.
  IdRule rule;
  IdLabel label;
  // What a survey of these values has shown.
  bool are_checked = false;  ///< The rule rejects none.
  bool are_sorted = false;   ///< Each is its own key, and none is below the one before.
  /// Optional: where a back end may leave what it has counted, for the next fold by these ids.
  std::shared_ptr<Tensor> counted;
};

inline constexpr std::string_view kDropAdvice = R"(, or pass invalid="drop" to skip it)";

/// Throws the IndexError for the id of type `dtype` at `host_value`. `position` is row-major.
[[noreturn]] void reject_id(const IdLabel& label, const IdRule& rule, int64_t position, DType dtype,
                            const void* host_value);

}  // namespace keyfold
