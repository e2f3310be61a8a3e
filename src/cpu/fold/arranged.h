// A product whose rows and weights stand in the order of its groups, so that no position is needed.
#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

struct ArrangedProduct {
  Fold fold;
  Groups groups;
};

bool can_arrange_product(const Fold& fold);

ArrangedProduct arrange_product(const Fold& fold, const Groups& groups);

}  // namespace keyfold::cpu
