// The second pass of an argmin or argmax over short rows, in input order.
#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

/// For a fold of Term::MatchPosition with one outer index. Few values match their key's extreme, so
/// workers share one table, and keep the least position in it whoever comes first.
void fold_matches(const Fold& fold, const Ids& ids, int workers);

}  // namespace keyfold::cpu
