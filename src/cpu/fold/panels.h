// A fold over groups that reads each row of its values many times, as a dense graph does. It goes
// by panels of a few columns, each copied to an aligned buffer that stays in cache.
#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

/// False also if the values are one aligned panel already.
bool can_fold_panels(const Fold& fold);

/// `skips_absent` is as in fold_grouped.
void fold_panels(const Fold& fold, const Groups& groups, bool skips_absent, int64_t panel_bytes);

}  // namespace keyfold::cpu
